import gzip
import io
import json
import signal
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from pipeline.detector.model_file import load_checkpoint, load_model, save_checkpoint
from pipeline.detector.stages.score import MEASURES
from pipeline.records import native_lines
from pipeline.records.simulator import Office, conn_log, simulate
from tests.cli.commands import attempt, call, refusal
from tests.flows import flows, kdd_rows


def text(records, suffix=""):
    return "".join(f"{line.decode()}{suffix}\n" for line in native_lines(records))


def flood(count):
    return kdd_rows(1).with_columns(service=pl.lit("ecr_i"), count=511.0)[[0] * count]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kdd")
    (folder / "past").write_text(text(kdd_rows(3000), ",normal.") + text(flood(500), ",smurf."))
    (folder / "new").write_text(text(pl.concat([kdd_rows(1000, seed=1), flood(300)])))
    done = call("train", folder / "past", "--model", folder / "model")
    assert "500 labelled as attacks" in done.stderr
    assert not done.stdout
    return folder


@pytest.fixture
def detect(folder, tmp_path):
    def run(*arguments, model=folder / "model", by=call):
        given = ("--model", model) if model else ()
        done = by("detect", *arguments, *given, "--scores", tmp_path / "scores")
        return pl.read_csv(tmp_path / "scores", infer_schema_length=None), done

    return run


@pytest.fixture
def halves(folder, tmp_path):
    """The new rows in two files, cut in the middle of the flood."""
    lines = (folder / "new").read_text().splitlines(keepends=True)
    (tmp_path / "first").write_text("".join(lines[:1100]))
    (tmp_path / "second").write_text("".join(lines[1100:]))
    return tmp_path / "first", tmp_path / "second"


def test_a_flood_is_one_alert_and_every_row_has_a_score(folder, detect):
    before = (folder / "model").read_bytes()
    scores, done = detect(folder / "new")
    assert scores.columns == ["row", "score", "flagged", "state", *MEASURES]
    assert scores["row"].to_list() == list(range(1300))
    assert scores["score"].is_finite().all()
    assert scores["flagged"][1000:].sum() == 300
    alerts = [json.loads(line)["rarepath"] for line in io.StringIO(done.stdout)]
    assert len({alert["alert_id"] for alert in alerts}) == 1
    assert alerts[0]["young"]
    assert (folder / "model").read_bytes() == before


def test_gzip_and_standard_input_give_the_same_scores(folder, detect, rarepath, tmp_path):
    (tmp_path / "new.gz").write_bytes(gzip.compress((folder / "new").read_bytes()))
    expected = detect(folder / "new")[0]
    assert detect(tmp_path / "new.gz")[0].equals(expected)
    assert detect("-", by=partial(rarepath, input=(folder / "new").read_text()))[0].equals(expected)


def test_each_kdd_file_is_an_entity(folder, detect):
    scores = detect(folder / "new", folder / "new", "--frozen")[0].drop("row")
    assert scores[:1300].equals(scores[1300:])


def test_a_saved_run_goes_on_where_it_stopped(folder, detect, halves, tmp_path):
    detect(halves[0], "--refresh", 400, "--save", tmp_path / "saved")
    rest = detect(halves[1], "--refresh", 400, model=tmp_path / "saved")[0]
    assert rest["score"].equals(detect(folder / "new", "--refresh", 400)[0]["score"][1100:])


def test_rows_of_the_warm_up_have_no_score(folder, detect, monkeypatch):
    scores, done = detect(folder / "new", model=None, by=attempt)
    assert scores["score"].null_count() == 1300
    assert "nothing was scored" in done.stderr

    monkeypatch.setenv("RAREPATH_WARM_UP", "800")
    scores, done = detect(folder / "new", model=None)
    assert scores["score"].is_null().to_list() == [True] * 800 + [False] * 500
    assert "warmed up on 800 records" in done.stderr


def test_a_model_of_another_sensor_is_an_error(folder, tmp_path):
    (tmp_path / "log").write_text(text(flows(3)))
    told = refusal("detect", tmp_path / "log", "--model", folder / "model")
    assert "these are zeek records, the model is for kdd" in told


def test_train_does_not_write_over_its_input(folder):
    assert "exists and is no model" in refusal("train", folder / "past", "--model", folder / "past")


def test_a_wrong_home_network_is_pointed_out(tmp_path):
    (tmp_path / "log").write_text("".join(conn_log(simulate(Office(hosts=3, days=1)))))
    train = ("train", tmp_path / "log", "--model", tmp_path / "model")
    assert "match no home network" not in call(*train).stderr
    assert "match no home" in call(*train, "--home-net", "172.16.0.0/12").stderr


def test_the_known_beacon_of_a_real_capture_is_among_its_leads(data, rarepath):
    """The host is on the Internet, so the scans that it receives rank higher."""
    with gzip.open(data / "captures/rita-3days.conn.log.gz", "rt") as log:
        first_day = "#separator".join(log.read().split("#separator")[:25])
    leads = rarepath("hunt", "-", "--top", 20, input=first_day).stdout
    assert "64.225.56.201 was contacted by 73.54.23.243 on tcp/80" in leads


def test_an_alert_goes_on_in_the_next_run_and_overrides_do_not(detect, halves, tmp_path):
    saved = tmp_path / "saved"
    saved.touch(0o600)
    scores, first = detect(halves[0], "--no-withhold", "--save", saved)
    second = detect(halves[1], model=saved)[1]
    before, after = (json.loads(d.stdout.splitlines()[-1])["rarepath"] for d in (first, second))
    assert before["count"] == scores["flagged"].sum() >= 100
    assert (after["count"], after["alert_id"]) == (before["count"] + 200, before["alert_id"])
    assert load_model(saved).settings.withhold
    assert saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_on_a_quiet_pipe_saves(folder, tmp_path, number):
    command = [Path(sys.executable).with_name("rarepath"), "detect", "-"]
    command += ["--model", folder / "model", "--save", tmp_path / "saved"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((folder / "new").read_bytes())
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(timeout=60) == 128 + number
    assert load_checkpoint(tmp_path / "saved").position.round.records > 1000


@pytest.mark.parametrize("flag", ["--scores", "--alerts", "--report", "--save"])
def test_no_output_goes_over_a_log(folder, tmp_path, flag):
    with zipfile.ZipFile(tmp_path / "logs", "w") as logs:
        logs.write(folder / "new")
    before = (tmp_path / "logs").read_bytes()
    assert "exists and is no" in refusal("detect", flag, tmp_path / "logs", folder / "new")
    assert (tmp_path / "logs").read_bytes() == before


def test_evictions_that_cost_detection_are_pointed_out(office_model, tmp_path, monkeypatch):
    save_checkpoint(office_model, tmp_path / "model")
    peers = [f"198.18.{n % 200}.1" for n in range(1000)]
    (tmp_path / "log").write_text(text(flows(1000, dst_ip=peers)))
    arguments = ("detect", tmp_path / "log", "--model", tmp_path / "model")
    assert "RAREPATH_TABLE_MEMORY_MB" not in call(*arguments).stderr
    monkeypatch.setenv("RAREPATH_TABLE_MEMORY_MB", "1")
    assert "Raise RAREPATH_TABLE_MEMORY_MB" in call(*arguments).stderr


def test_logs_of_another_sensor_are_named_as_the_cause_though_they_have_lookups(tmp_path):
    call("simulate", "--hosts", 3, "--days", 1, "--attacks", "none", "-o", tmp_path / "conn.log")
    call("train", tmp_path / "conn.log", "--model", tmp_path / "model")
    ends = (
        '"timestamp":"2026-01-07T09:00:00.000000+0000","proto":"TCP",'
        '"src_ip":"10.0.0.5","src_port":50000,"dest_ip":"192.0.2.7","dest_port":53'
    )
    (tmp_path / "eve.json").write_text(
        f'{{{ends},"event_type":"dns","dns":{{"type":"query","rrname":"a.example","rrtype":"A"}}}}\n'
        f'{{{ends},"event_type":"flow","flow":{{"start":"2026-01-07T09:00:00.000000+0000"}}}}\n'
    )
    done = attempt("detect", tmp_path / "eve.json", "--model", tmp_path / "model")
    assert done.exit_code == 3
    assert "The model scores only zeek records" in done.stderr
