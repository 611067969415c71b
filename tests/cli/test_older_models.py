"""What the commands make of models that release 0.1.0 wrote, and of a model's first day.

- `one-way.model` is from `train`, on a day of two simulated hosts as one-way flows.
- In `port-habit.model`, 10.0.0.5 has earned an excuse for `odd()` on the whole of tcp/7000.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.records.simulator import DAY, Office, conn_log, simulate
from tests.alerts.scenes import parsed
from tests.cli.commands import call
from tests.flows import ORDINARY, flows

SAMPLES = Path(__file__).with_name("samples")
HOST, MODEL = ORDINARY["src_ip"], ("--model", "model")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_of_one_way_flows_detects_with_no_storm_and_asks_to_be_trained_again():
    shutil.copy(SAMPLES / "one-way.model", "model")
    call("simulate", "--hosts", 2, "--days", 1, "--flows", "--attacks", "guessing", "-o", "flows")
    done = call("detect", "flows", *MODEL, "--save", "model", "--report", "page.html")
    kinds = {alert["rarepath"]["alert_id"]: alert["rule"]["name"] for alert in parsed(done.stdout)}
    assert "burst" in kinds.values() and len(kinds) < 5
    assert "turned round" in done.stderr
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
    assert "warning" not in said[2] and "train this model again" not in "".join(said)


def odd():
    times = ORDINARY["ts"] + 8 * DAY + np.cumsum(np.random.default_rng(0).exponential(40, 100))
    return flows(100, ts=times, dst_port=7000, service="odd", conn_state="RSTR", dst_bytes=10**8)


def test_a_habit_for_a_whole_port_is_listed_and_undone():
    shutil.copy(SAMPLES / "port-habit.model", "model")
    Path("log").write_text("".join(conn_log([odd()])))
    (habit,) = parsed(call("habits", HOST, *MODEL).stdout)
    assert (habit["peer"], habit["port"]) == ("any", "tcp/7000")
    assert not call("detect", "log", *MODEL).stdout
    call("habits", HOST, "--undo", *MODEL)
    assert not call("habits", HOST, *MODEL).stdout
    assert call("detect", "log", *MODEL).stdout
