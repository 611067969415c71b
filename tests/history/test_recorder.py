import itertools
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.detector.tracking.entities import identify
from pipeline.errors import RarepathError
from pipeline.history import floods, retention
from pipeline.history.indicators.file import IndicatorFile
from pipeline.history.pages import host_page
from pipeline.history.reader import opened
from pipeline.history.recorder import Recorder
from pipeline.records.simulator import DAY, Office, conn_log, simulate
from tests.cli.commands import attempt, call, refusal
from tests.flows import flows
from tests.history.scenes import START, found, record

EVERYONE = ("0.0.0.0/0", "::/0")


@pytest.fixture(scope="module")
def office():
    return pl.concat(simulate(Office(hosts=5, days=3)))


def total(path):
    return found(path, *EVERYONE).connections["connections"].sum()


def losses(path):
    with opened(path) as history:
        return " ".join(history.losses)


def test_cuts_and_repeats_change_nothing(tmp_path, office):
    record(tmp_path / "whole", office)
    cuts = np.sort(np.random.default_rng(0).integers(len(office), size=30)).tolist()
    parts = [office[start:end] for start, end in itertools.pairwise([0, *cuts, len(office)])]
    record(tmp_path / "cut", *parts[:25])
    again = record(tmp_path / "cut", office[cuts[3] :].reverse())
    assert f"{cuts[24] - cuts[3]:,} left out" in again.summary()[0]
    assert total(tmp_path / "whole") == len(office)
    assert_frame_equal(
        *(found(tmp_path / each, *EVERYONE).connections for each in ("whole", "cut"))
    )
    assert len(list(tmp_path.glob("cut/connections/*"))) < 25


def test_a_row_that_one_log_holds_twice_counts_twice(tmp_path):
    record(tmp_path, flows(1), flows(1))
    assert total(tmp_path) == 2


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_all_of_a_change_or_none(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.history.recorder.MAX_FILES_A_DAY", 1)  # so that it also merges
    first, second, outcomes = flows(3), flows(4, dst_port=22), set()
    for steps in itertools.count():
        record(path := tmp_path / str(steps), first)
        left = iter(range(steps))

        def dying(original, left=left):
            def step(*arguments, **options):
                if next(left, None) is None:
                    raise Killed
                return original(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in ("touch", "rename", "replace", "unlink"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            try:
                record(path, second)
                break
            except Killed:
                pass
        outcomes.add(total(path))
        record(path, first, second)
        assert total(path) == pandas.read_parquet(path / "connections")["connections"].sum() == 7
    assert outcomes == {3, 7}


def test_detect_counts_each_record_once_when_its_model_was_not_saved(tmp_path, office, monkeypatch):
    (log := tmp_path / "conn.log").write_text("".join(conn_log([office])))
    model = tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr("pipeline.local.run.FileRun._save", lambda _: None)
        assert "warmed up" in attempt("detect", log, "--save", model).stderr
    assert total(tmp_path / "model.history") == len(office) and not model.exists()
    assert "already had" in call("detect", log, "--save", model).stderr
    assert total(tmp_path / "model.history") == len(office)


def test_it_is_private_and_takes_nobodys_folder(tmp_path):
    record(tmp_path / "history", flows(1))
    modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {0o700, 0o600}
    with pytest.raises(RarepathError, match="holds other files"):
        Recorder(tmp_path)


def test_a_history_from_kafka_has_one_keeper_and_takes_no_logs(tmp_path, monkeypatch):
    first, second = (Recorder(tmp_path / "live", recognise=False) for _ in range(2))
    for keeper in (first, second):
        keeper.position["topic"] = [1]
        keeper.add(identify(flows(1), ()))
    first.flush()
    with pytest.raises(RarepathError, match="another process"):
        second.flush()
    (log := tmp_path / "conn.log").write_text("".join(conn_log([flows(5)])))
    assert "kept from Kafka" in refusal("hunt", log, "--history", tmp_path / "live")
    monkeypatch.setenv("RAREPATH_HISTORY", str(tmp_path / "live"))
    call("hunt", log)
    assert total(tmp_path / "live") == 1


def test_the_first_format_opens(tmp_path):
    """The sample is what `hunt --history` and `indicators add` made of a beacon and its lookup."""
    shutil.unpack_archive(Path(__file__).with_name("samples") / "1.zip", tmp_path)
    with opened(tmp_path / "history") as history:
        page = host_page(history, "laptop")
    assert page.as_client["peer", "connections", "last"].rows() == [
        ("evil.example", 72, 1709668510)
    ]
    assert list(page.lookups["domain"]) == ["evil.example"] and len(page.findings) and page.alerts
    assert list(IndicatorFile(tmp_path / "allow.json").load()["value"]) == ["evil.example"]


def test_damage_is_named(tmp_path):
    record(tmp_path, flows(1))
    next(tmp_path.glob("connections/*")).write_bytes(b"PAR1")
    with pytest.raises(RarepathError, match="cannot use the history"):
        total(tmp_path)
    (tmp_path / "history.json").write_text('{"format": 99}')
    with pytest.raises(RarepathError, match="later version"):
        total(tmp_path)


def day(number, count=200):
    return flows(count, ts=START + number * DAY + np.arange(count), dst_port=np.arange(count))


def test_old_days_go_and_a_wrong_clock_ages_nothing(tmp_path):
    record(tmp_path, day(0), day(1), day(2), day(100, count=1), day(40_000), history_days=3)
    assert total(tmp_path) == 801 and not losses(tmp_path)
    recorder = record(tmp_path, day(3), history_days=3)
    assert total(tmp_path) == 801 and "up to 2026-01-05 were dropped" in recorder.summary()[1]


def test_the_size_is_bounded_and_the_newest_days_stay(tmp_path):
    rng = np.random.default_rng(0)
    days = (
        day(n, 20_000).with_columns(src_bytes=rng.integers(2**40, size=20_000)) for n in range(8)
    )
    record(tmp_path, *days, history_mb=1)
    assert sum(file.stat().st_size for file in tmp_path.glob("*/*")) <= 10**6
    assert found(tmp_path, "tcp/7").connections["last"].item() == START + 7 * DAY + 7
    assert "lack of room" in losses(tmp_path)


COUNT = 3000
MANY = [f"198.18.{n // 250}.{n % 250}" for n in range(COUNT)]
PROBE = {"conn_state": "S0", "dst_bytes": 0, "dst_packets": 0}
FLOODS = {
    "port scan": {"dst_port": np.arange(COUNT), **PROBE},
    "sweep": {"dst_ip": MANY, **PROBE},
    "scan of random ports": {"dst_ip": MANY, "dst_port": np.arange(COUNT), **PROBE},
    "forged sources": {"src_ip": MANY, "dst_ip": "10.0.0.9", **PROBE},
    "answered flood": {"src_ip": MANY, "dst_ip": "10.0.0.9"},
}


@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_is_summed_up_and_crowds_nothing_out(tmp_path, monkeypatch, name):
    monkeypatch.setattr(floods, "MAX_ROWS_ALIKE", 50)
    monkeypatch.setattr(retention, "max_rows_an_hour", lambda _: 1000)
    quiet = flows(100, ts=START + 28_900, dst_ip=[f"203.0.113.{n}" for n in range(100)])
    record(tmp_path, pl.concat([flows(COUNT, **FLOODS[name]), quiet]))
    stored = pl.read_parquet(tmp_path / "connections")
    assert len(stored) <= (1001 if name == "answered flood" else 151)
    assert (stored["connections"].sum(), stored["sent"].sum()) == (3100, 3100 * 700)
    assert len(found(tmp_path, "203.0.113.0/24").connections) == 100
    assert "were summarised, on 2026-01-05" in losses(tmp_path)


def test_a_tunnels_domain_stays_when_its_names_are_summed_up(tmp_path, monkeypatch):
    monkeypatch.setattr(floods, "MAX_ROWS_ALIKE", 50)
    names = [f"{n}.relay.example" for n in range(COUNT)]
    record(tmp_path, flows(COUNT, lookup=True, query=names, query_domain="relay.example"))
    lookups = found(tmp_path, "relay.example").lookups
    assert (len(lookups), lookups["lookups"].sum()) == (51, COUNT)
