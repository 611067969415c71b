"""What the commands make of models that earlier releases wrote, and of a model's first day.

From release 0.1.0:

- `one-way.model` is from `train`, on a day of two simulated hosts as one-way flows.
- In `port-habit.model`, 10.0.0.5 has earned an excuse for `odd()` on the whole of tcp/7000.

From release 0.2.0:

- `habit.model` was trained with a scan in its logs, ignoring `reach`, `role` and `spraying`. Then
  10.0.0.5 made a long connection to 192.0.2.7 on each of five days.
- `kdd.model` was trained on every other normal row among the first 20,000 of KDD'99's 10% file.
"""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint
from pipeline.ranking.findings import findings_of
from pipeline.records import parse_messages
from pipeline.records.simulator import DAY, Office, conn_log, simulate
from tests.alerts.scenes import parsed
from tests.cli.commands import call
from tests.flows import ORDINARY, flows, long_connections

SAMPLES = Path(__file__).with_name("samples")
HOST, MODEL = ORDINARY["src_ip"], ("--model", "model")
PEER, HABIT_ENDS = "192.0.2.7", Office().start + 7 * DAY


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_of_one_way_flows_detects_with_no_storm_and_asks_to_be_trained_again():
    shutil.copy(SAMPLES / "one-way.model", "model")
    call("simulate", "--hosts", 2, "--days", 1, "--flows", "--attacks", "guessing", "-o", "flows")
    done = call("detect", "flows", *MODEL, "--save", "model", "--report", "page.html")
    kinds = {alert["rarepath"]["alert_id"]: alert["rule"]["name"] for alert in parsed(done.stdout)}
    assert "burst" in kinds.values() and len(kinds) < 5
    for text in (done.stderr, Path("page.html").read_text(), call("model", "info", *MODEL).stdout):
        assert "train this model again" in text.lower()


def test_a_run_says_what_a_first_day_cannot_judge():
    shutil.copy(SAMPLES / "port-habit.model", "model")
    records = pl.concat(simulate(Office(3, 3, start=Office().start + 7 * DAY)))
    said = []
    for part in (records[:100], records[100:-100], records[-100:]):
        Path("log").write_text("".join(conn_log([part])))
        said.append(call("detect", "log", *MODEL, "--save", "model").stderr)
    assert "Until then it cannot judge new peers" in said[0]
    assert "were not judged for new peers" in said[1] and "Until then" not in said[1]
    assert said[2].count("warning") == 1 and "only very large transfers" in said[2]
    assert "train this model again" not in "".join(said)


def odd():
    times = ORDINARY["ts"] + 8 * DAY + np.cumsum(np.random.default_rng(0).exponential(40, 100))
    return flows(100, ts=times, dst_port=7000, service="odd", conn_state="RSTR", dst_bytes=10**8)


def test_a_habit_for_a_whole_port_is_dropped():
    def scores(host):
        detector = Detector(load_checkpoint("model"), frozen=True)
        [scored] = detector.process(odd().with_columns(src_ip=pl.lit(host)))
        return scored.records["score"].to_list()

    shutil.copy(SAMPLES / "port-habit.model", "model")
    assert not call("habits", HOST, *MODEL).stdout
    assert np.mean(scores(HOST)) >= np.mean(scores("10.0.0.99")) > 0.4


def test_a_habit_with_a_peer_is_listed_is_not_new_and_can_be_undone():
    def terms():
        detector = Detector(load_checkpoint("model"), frozen=True)
        [scored] = detector.process(long_connections([HABIT_ENDS], HOST, [PEER]))
        [found] = findings_of(scored.findings).filter(kind="long_connection")["terms"].to_list()
        return {term["name"] for term in found}

    shutil.copy(SAMPLES / "habit.model", "model")
    (habit,) = parsed(call("habits", HOST, *MODEL).stdout)
    assert (habit["peer"], habit["port"]) == (PEER, "tcp/7000")
    assert "seen_before" in terms() and "new" not in terms()
    call("habits", HOST, "--undo", *MODEL)
    assert not call("habits", HOST, *MODEL).stdout
    assert "seen_before" not in terms() and "new" in terms()


def test_a_model_keeps_its_leads_and_the_ignored_signals_that_still_exist():
    shutil.copy(SAMPLES / "habit.model", "model")
    assert load_checkpoint("model").model.settings.ignore == ("role",)
    said = call("model", "info", *MODEL).stdout
    assert re.search(r"scan: 10\.0\.1\.\d+ had [\d,]+ records to several peers, from 2026", said)


def test_a_model_of_kdd_rows_keeps_its_budget(data):
    rows = gzip.decompress((data / "kdd99/kddcup.data_10_percent.gz").read_bytes()).splitlines()
    normal = [row for row in rows[:20_000] if row.endswith(b"normal.")]
    flood = [row for row in rows if row.endswith(b"neptune.")][:1000]

    def flagged(lines):
        detector = Detector(load_checkpoint(SAMPLES / "kdd.model"), frozen=True)
        [scored] = detector.process(parse_messages(lines).frame.drop("message"))
        return scored.records["flagged"].mean()

    assert 0.002 < flagged(normal[1::2]) < 0.02  # its budget is 1%
    assert flagged(flood) > 0.99
