"""`rarepath hunt`"""

import io
import json
import re

import pytest
from rich.console import Console
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.hunt import hunt
from pipeline.hunt.terminal import print_leads
from pipeline.records import native_lines
from tests.destinations.listeners import posted, web_server
from tests.hunt.test_hunt import beats, ends, together


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    records = together(beats("10.0.0.5", "192.0.2.7"), beats("10.0.0.6", "192.0.2.8", 250))
    path = tmp_path_factory.mktemp("logs") / "conn.log"
    path.write_bytes(b"\n".join(native_lines(records)) + b"\n")
    return path


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_a_pipe_gives_the_leads_of_a_folder(log, rarepath):
    piped = rarepath("hunt", "-", input=log.read_text()).stdout.splitlines()
    leads, _ = run("hunt", log.parent)
    assert ends(leads) == [("10.0.0.5", "192.0.2.7"), ("10.0.0.6", "192.0.2.8")]
    assert [json.loads(line)["rarepath"] for line in piped] == [e["rarepath"] for e in leads]


def test_the_top_leads_are_delivered(log):
    with web_server() as server:
        (lead,), _ = run("hunt", log, "--top", 1, "--to", f"json://{server.address}")
    assert [id for id, _ in posted(server)] == [lead["rarepath"]["alert_id"]]


def test_the_allow_list_is_honoured_and_its_hits_are_told(log, tmp_path):
    rules = tmp_path / "allow.json"
    rules.write_text('{"rules": [{"destination": "192.0.2.0/24", "reason": "ours"}]}')
    leads, notes = run("hunt", log, "--allow-list", rules)
    assert not leads
    assert "no leads" in notes
    assert "allowed: 5" in notes


def test_the_report_has_the_leads_in_their_order(log, tmp_path):
    leads, _ = run("hunt", log, "--report", tmp_path / "leads.html")
    page = (tmp_path / "leads.html").read_text()
    assert 0 < page.index(leads[0]["message"]) < page.index(leads[1]["message"])


def test_the_report_does_not_replace_a_log(log):
    done = CliRunner().invoke(app, ["hunt", str(log), "--report", str(log)])
    assert "would overwrite" in str(done.exception)


def test_train_shows_the_same_leads_but_not_what_it_excludes(log, tmp_path):
    leads, _ = run("hunt", log)
    ids = [lead["rarepath"]["alert_id"] for lead in leads]
    _, said = run("train", log, "--model", tmp_path / "model")
    assert re.findall(r"\b[0-9a-f]{16}$", said, re.M) == ids
    assert "model: learned from" in said and "not learned" not in said
    _, said = run("train", log, "--model", tmp_path / "model", "--exclude", "192.0.2.7")
    assert "288 excluded" in said
    assert re.findall(r"\b[0-9a-f]{16}$", said, re.M) == ids[1:]


def test_the_table_shows_a_name_from_the_logs_as_text():
    shown = io.StringIO()
    leads = hunt(beats("10.0.0.5", "192.0.2.7", domain="[bold]\x1b[2J.example"))
    print_leads(leads, Console(file=shown, width=100))
    heading, row, reason, *_ = shown.getvalue().splitlines()
    assert row.split()[2:5] == ["beacon", "10.0.0.5", r"[bold]\x1b[2J.example"]
    assert heading.index("Peer") == row.index("[bold]")
    assert reason.startswith(r"    10.0.0.5 contacted [bold]\x1b[2J.example")
