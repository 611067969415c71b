"""What cron, signals and full disks do to `detect --save`."""

import csv
import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.detector import model_file
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint, save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.local.run import FileRun
from pipeline.outputs import LineFile
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate
from pipeline.words import timestamp
from tests.alerts.scenes import parsed
from tests.cli.commands import attempt, call
from tests.flows import ORDINARY, flows

NEXT_DAY = Office(4, 1, seed=1, noise=False, start=Office().start + 2 * DAY)
FULL = Path("/dev/full")
needs_full = pytest.mark.skipif(not FULL.exists(), reason="this system has no /dev/full")


@pytest.fixture(scope="module")
def trained():
    return train(pl.concat(simulate(Office(4, 2))), DetectorSettings())


@pytest.fixture(scope="module")
def day():
    attacks = [Attack("scan", 10 * HOUR, duration=60), Attack("exfiltration", 13 * HOUR, host=1)]
    return pl.concat(simulate(NEXT_DAY, attacks))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, trained, day):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(trained, Path("model"))
    Path("conn.log").write_text(log(day))
    return tmp_path


def log(records):
    return "".join(conn_log([records]))


def detect(*arguments):
    return attempt("detect", *arguments, "--model", "model", "--save", "model")


def is_saved():
    return load_checkpoint(Path("model")).position is not None


def ids(lines):
    return {json.loads(line)["rarepath"]["alert_id"] for line in lines.splitlines()}


@pytest.mark.parametrize("form", [(), ("--json",), ("--flows",)])
def test_simulate_writes_over_its_own_logs_only(form, day):
    simulate = ("simulate", "--hosts", 2, "--days", 0.2, *form, "-o")
    assert [attempt(*simulate, "own").exit_code for _ in range(2)] == [0, 0]
    later = day.with_columns(pl.col("ts") + 100 * DAY)
    Path("conn.log").write_text(log(later))
    Path("conn.json").write_text("".join(conn_log([later], json=True)))
    for name in ("conn.log", "conn.json", "model"):
        before = Path(name).read_bytes()
        assert "is no simulated log" in str(attempt(*simulate, name).exception)
        assert Path(name).read_bytes() == before


def test_a_run_without_a_model_does_not_replace_one(monkeypatch):
    monkeypatch.setenv("RAREPATH_WARM_UP", "1000")
    before = Path("model").read_bytes()
    assert "add --model model" in str(attempt("detect", "conn.log", "--save", "model").exception)
    assert Path("model").read_bytes() == before


def test_a_second_run_waits_and_goes_on_from_the_first(day):
    """The first run is this test, which holds the lock as a run does."""
    command = [Path(sys.executable).with_name("rarepath"), "detect", "conn.log"]
    Path("link").symlink_to("model")
    with model_file.locked(Path("model")):
        second = subprocess.Popen(
            [*command, "--model", "link", "--save", "link"],
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        assert b"waiting for another run" in second.stderr.readline()
        first = load_checkpoint(Path("model")).adjusted(DetectorSettings(budget=3))
        save_checkpoint(first, Path("model"))
    second.communicate(timeout=120)
    assert is_saved() and load_checkpoint(Path("model")).model.settings.budget == 3


def test_any_save_waits_for_a_run_but_not_for_ever(trained, monkeypatch):
    monkeypatch.setattr(model_file, "LOCK_WAIT", 0.1)
    held, done = threading.Event(), threading.Event()

    def run():
        with model_file.locked(Path("model")):
            held.set()
            done.wait(30)

    threading.Thread(target=run).start()
    held.wait(30)
    with pytest.raises(RarepathError, match="another run has been using model"):
        save_checkpoint(trained, Path("model"))
    done.set()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("during", [(Detector, "_score"), (FileRun, "_save")], ids=str)
def test_a_signal_at_any_point_saves(number, during, monkeypatch):
    work = getattr(*during)

    def interrupted(*arguments):
        os.kill(os.getpid(), number)
        return work(*arguments)

    monkeypatch.setattr(*during, interrupted)
    before = signal.signal(number, lambda *_: pytest.fail("the signal was not handled"))
    try:
        assert detect("conn.log").exit_code == 128 + number
    finally:
        signal.signal(number, before)
    assert is_saved()


def test_what_was_read_ahead_of_a_signal_is_scored_once(day, monkeypatch):
    monkeypatch.setattr("pipeline.records.stream.PIECE_BYTES", 4096)
    monkeypatch.setattr("pipeline.records.logs.MIN_BATCH", 1)
    monkeypatch.setattr("pipeline.records.small_files.SMALL_BYTES", 0)
    score, calls = Detector._score, count(1)

    def interrupted(*arguments):
        if next(calls) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return score(*arguments)

    monkeypatch.setattr(Detector, "_score", interrupted)
    runs = [detect("conn.log", "--scores", name).exit_code for name in ("1.csv", "2.csv")]
    first, second = (len(pl.read_csv(name)) for name in ("1.csv", "2.csv"))
    assert runs == [128 + signal.SIGTERM, 0] and first and second and first + second == len(day)


def test_a_batch_that_spans_many_versions_keeps_only_the_latest_in_memory(monkeypatch):
    score, models, alive = Detector._score, [], []

    def watched(detector, model, batch):
        models.append(weakref.ref(model))
        alive.append(sum(each() is not None for each in models))
        return score(detector, model, batch)

    monkeypatch.setattr(Detector, "_score", watched)
    assert detect("conn.log", "--refresh", 100).exit_code == 0
    assert len(models) > 10 and max(alive) <= 4


def test_closed_pipes_save_and_the_next_run_sends_what_they_did_not_take(day):
    expected = ids(attempt("detect", "conn.log", "--model", "model").stdout)
    reader, writer = os.pipe()
    os.close(reader)
    command = [Path(sys.executable).with_name("rarepath"), "detect", "conn.log"]
    command += ["--model", "model", "--save", "model"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert done.returncode == 1 and b"Error" not in done.stderr and is_saved()
    Path("one.log").write_text(log(day.tail(1).with_columns(pl.col("ts") + 1)))
    assert ids(detect("one.log").stdout) >= expected > set()
    assert not load_checkpoint(Path("model")).position.unsent


@needs_full
@pytest.mark.parametrize("flag", ["--report", "--alerts"])
def test_a_full_disk_under_an_output_is_named_and_the_model_is_saved(flag):
    done = detect("conn.log", flag, FULL)
    assert str(done.exception) == f"cannot write {FULL}: No space left on device"
    assert is_saved() and ids(done.stdout)


@needs_full
@pytest.mark.parametrize(
    "command",
    [("simulate", "--days", 0.1, "-o"), ("detect", "conn.log", "--model", "model", "--scores")],
)
def test_other_outputs_are_named_too(command):
    assert f"cannot write {FULL}" in str(attempt(*command, FULL).exception)


def test_a_damaged_later_log_keeps_what_was_learned():
    Path("next.gz").write_bytes(b"\x1f\x8b" + bytes(100))
    assert "damaged" in str(detect("conn.log", "next.gz").exception)
    assert is_saved()


def test_a_disk_that_fills_leaves_whole_lines():
    file = LineFile(Path("lines"), append=True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        file.write("one\n")
        with pytest.raises(RarepathError, match="cannot write lines"):
            file.write("two\nthree\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    file.close()
    assert Path("lines").read_text() == "one\ntwo\n"


def test_half_a_line_from_a_killed_run_spoils_no_alert():
    printed = attempt("detect", "conn.log", "--model", "model").stdout
    Path("alerts").write_text(printed + printed[:50])
    done = detect("conn.log", "--alerts", "alerts")
    assert Path("alerts").read_text() == f"{printed}{printed[:50]}\n{done.stdout}"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_saving_keeps_the_owner_and_is_a_new_version():
    shutil.chown("model", 1234, 5678)
    os.utime("model", (0, 0))
    detect("conn.log")
    status = Path("model").stat()
    assert (status.st_uid, status.st_gid) == (1234, 5678) and status.st_mtime > 0
    assert Path(".model.lock").stat().st_mode & 0o666 == 0o666


def test_a_run_that_scored_nothing_does_not_look_clean(day):
    Path("short.log").write_text(log(day.head(100)))
    done = attempt("detect", "short.log", "--report", "page.html", "--save", "new")
    assert done.exit_code == 3 and not Path("new").exists()
    for text in (done.stderr, Path("page.html").read_text()):
        assert "nothing was scored" in text.lower() and "rarepath hunt" in text
        assert "No leads" not in text


def test_score_details_show_why_and_keep_text_as_text(day):
    hostile = ["=1+1", "@SUM(A1)", "-2", "1234567890123456789", "a;=1", 'a,"=1"', "a\t=1\r"]
    records = day.with_columns(id=day["id"].clone().scatter(range(len(hostile)), hostile))
    Path("conn.json").write_text("".join(conn_log([records], json=True)))
    detect("conn.json", "--scores", "scores", "--score-details")
    with Path("scores").open(newline="") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written[:6] == ["'=1+1", "'@SUM(A1)", "'-2", f"'{hostile[3]}", "a_=1", 'a,"=1"']
    assert written[6].startswith("a_=1") and written[7:] == day["id"][7:].to_list()
    scores = pl.read_csv("scores", try_parse_dates=True, infer_schema_length=None)
    assert (scores["ts"].dt.epoch("us") / 1e6 - day["ts"]).abs().max() < 1e-5
    assert scores["dst_ip"].equals(day["dst_ip"]) and scores["cause"].null_count() < len(scores)
    flagged = scores.filter(flagged=1)
    assert (flagged["score"] > flagged["threshold"]).all()
    assert flagged.select(pl.sum_horizontal("^evidence_.*$")).min().item() > 0


def test_a_day_run_again_changes_nothing_and_keeps_its_report():
    first = detect("conn.log", "--report", "page.html")
    before = load_checkpoint(Path("model")), Path("page.html").read_text()
    Path("copy.gz").write_bytes(gzip.compress(Path("conn.log").read_bytes()))
    for name in ("conn.log", "copy.gz"):
        again = detect(name, "--report", "page.html")
        assert again.exit_code == 0 and "nothing is new" in again.stderr
        assert ids(first.stdout) and not again.stdout
    after = load_checkpoint(Path("model"))
    assert after.position.round.records == before[0].position.round.records
    assert after.model.counts.total == before[0].model.counts.total
    assert Path("page.html").read_text() == before[1]
    # Without --save, a log can be looked at again.
    assert "nothing is new" not in attempt("detect", "conn.log", "--model", "model").stderr


def test_rolling_runs_over_a_folder_score_as_one_run(day):
    def scores(done):
        assert done.exit_code == 0
        return pl.read_csv("scores")["score"].to_list()

    expected = scores(attempt("detect", "conn.log", "--model", "model", "--scores", "scores"))
    Path("logs").mkdir()
    current, half, found = Path("logs/conn.log"), len(day) // 2, []
    current.write_text(log(day[:half])[:-5000])
    found += scores(detect("logs", "--scores", "scores"))
    Path("logs/conn.1.gz").write_bytes(gzip.compress(log(day[:half]).encode()))
    current.write_text(log(day[half:]))
    found += scores(detect("logs", "--scores", "scores"))
    assert found == expected


def test_an_upload_keeps_its_size_when_its_day_comes_again_with_one_more_record(day):
    def sentence(done):
        uploads = (alert for alert in parsed(done.stdout) if alert["rule"]["name"] == "upload")
        return max(reversed([*uploads]), key=lambda alert: alert["rarepath"]["score"])["message"]

    end = (day["label"] == "exfiltration").arg_true()[-1]
    more = day[end].with_columns(pl.col("ts") + 1, src_port=pl.lit(1025, pl.Int32))
    Path("conn.log").write_text(log(day[: end + 1]))
    Path("grown.log").write_text(log(pl.concat([day[: end + 1], more])))
    expected = sentence(attempt("detect", "grown.log", "--model", "model"))
    detect("conn.log")
    assert sentence(detect("grown.log")) == expected


def test_the_summary_counts_what_became_of_the_rows():
    rows = flows(3, src_port=50_000, ts=ORDINARY["ts"] + np.array([0, 0, 30]), conn_state="S1")
    later = rows[2].with_columns(conn_state=pl.lit("OTH"))
    Path("conn.log").write_text(log(pl.concat([rows[:2], later])))
    said = detect("conn.log").stderr
    assert "connections: 3 scored, 1 dropped as duplicates\n" in said


def test_a_run_goes_on_from_what_training_read(day):
    Path("logs").mkdir()
    Path("logs/conn.log").write_text(log(benign := day.filter(label="benign")))
    call("train", "logs", "--model", "model")
    Path("logs/next.log").write_text(log(benign.with_columns(pl.col("ts") + DAY).head(70)))
    assert " 70 scored" in detect("logs").stderr


def test_what_training_left_out_is_still_to_be_read(day):
    noon = NEXT_DAY.start + 12 * HOUR
    os.utime("conn.log", (0, 0))
    call("train", "conn.log", "--model", "model", "--exclude", f"{timestamp(noon)}..")
    unlearned = day.filter((pl.col("ts") >= noon) | (pl.col("label") != "benign"))
    assert f" {len(unlearned):,} scored" in detect("conn.log").stderr


def test_a_run_s_own_outputs_among_the_logs_are_no_records(day):
    outputs = ("--alerts", "alerts.jsonl", "--scores", "scores.csv", "--score-details")
    call("detect", "conn.log", "--model", "model", *outputs)
    Path("conn.log").write_text(log(day.with_columns(pl.col("ts") + DAY)))
    lines = call("read", ".").stdout.splitlines()
    assert [row["sensor"] for row in map(json.loads, lines)] == ["zeek"] * len(day)
