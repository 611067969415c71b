import contextlib
import gzip
import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from typing import get_args

from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.cli.reading import SHOWN_REJECTIONS, Format
from pipeline.records.formats import FORMAT_NAMES
from pipeline.records.schema import FLOW_DEFAULTS
from tests.records import samples as s


def test_prints_native_records_from_gzip_on_standard_input(rarepath, tmp_path):
    path = tmp_path / "conn.gz"
    path.write_bytes(gzip.compress(s.jsonl(s.ZEEK, s.ZEEK_SSH).encode()))
    with path.open() as file:
        done = rarepath("read", "-", stdin=file)
    assert json.loads(done.stdout) == FLOW_DEFAULTS | s.NATIVE | {"sensor": "zeek", "label": None}
    assert done.stderr == "records: 1 read, 1 skipped (1 records of other Zeek logs), 0 rejected\n"


def test_reports_the_first_bad_rows_with_no_escape_code(rarepath, tmp_path):
    path = tmp_path / "\x1b[2J.json"
    bad = [s.NATIVE | {"src_ip": "\x1b[2J[red]"}] * 25
    path.write_text(s.jsonl(s.NATIVE, *bad, s.NATIVE | {"sensor": "\x9b2J"}))
    lines = rarepath("read", path).stderr.splitlines()
    assert lines[0].endswith(r"\x1b[2J.json, line 2: src_ip '\x1b[2J[red]' is not an IP address")
    assert lines[SHOWN_REJECTIONS:] == [
        "... and 15 more rejected",
        r"records: 1 read, 1 skipped (1 \x9b2J records), 25 rejected",
    ]


def test_a_missing_file_stops_the_run_before_it_starts(rarepath, tmp_path):
    done = rarepath("read", "-", tmp_path / "absent", input=s.jsonl(s.ZEEK), check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "absent: No such file" in done.stderr


def test_the_progress_bar_goes_to_the_terminal_and_the_records_to_the_pipe():
    terminal, stderr = pty.openpty()
    done = subprocess.run(
        [Path(sys.executable).with_name("rarepath"), "read", "-"],
        input=s.jsonl(s.ZEEK).encode(),
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": "xterm"},
        timeout=120,
    )
    os.close(stderr)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    assert b"Reading" in shown
    assert json.loads(done.stdout)["id"] == "Cabc1"


def test_the_help_names_every_format():
    assert all(name in get_args(Format)[1].help for name in FORMAT_NAMES)


def test_prints_utf_8_in_any_locale():
    done = subprocess.run(
        [Path(sys.executable).with_name("rarepath"), "read", "-"],
        input=s.jsonl(s.NATIVE | {"id": "Zoë"}).encode(),
        capture_output=True,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        timeout=120,
    )
    assert json.loads(done.stdout)["id"] == "Zoë"


def test_columns_name_the_fields_of_a_table_in_a_folder(tmp_path):
    (tmp_path / "fw.csv").write_text("When,From,To,Sent\n2024-03-05 14:00:00,10.0.0.5,::1,7\n")

    def run(columns):
        return CliRunner().invoke(app, ["read", str(tmp_path), "--columns", columns])

    record = json.loads(run("ts=When, src_ip=From,dst_ip=To,src_bytes=Sent").stdout)
    assert (record["src_ip"], record["dst_ip"], record["src_bytes"]) == ("10.0.0.5", "::1", 7)
    assert "write --columns like" in str(run("When").exception)
