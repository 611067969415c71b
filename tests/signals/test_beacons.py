"""What is and is not a beacon, on one host with a small baseline."""

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from tests.flows import ORDINARY, flows

HOUR, START = 3600, ORDINARY["ts"]
POLLED, POLL_SECONDS, POLL_BYTES = "198.51.100.1", 60, 1200


@pytest.fixture(scope="module")
def checkpoint():
    """A day of browsing, and of one program that polls."""
    rng = np.random.default_rng(0)
    browsing = flows(
        600,
        ts=START + rng.uniform(0, 24 * HOUR, 600),
        dst_ip=[f"192.0.2.{n}" for n in rng.integers(1, 200, 600)],
        src_bytes=rng.lognormal(7, 1, 600).astype(int),
        dst_bytes=rng.lognormal(9, 1, 600).astype(int),
    )
    times = START + POLL_SECONDS * np.arange(1440)
    polling = flows(1440, ts=times, dst_ip=POLLED, src_bytes=POLL_BYTES)
    return train(pl.concat([browsing, polling]).sort("ts"), DetectorSettings())


def calls(offsets, **columns):
    columns = {"dst_ip": "203.0.113.9", "src_bytes": POLL_BYTES} | columns
    return flows(len(offsets), ts=START + 25 * HOUR + offsets, **columns)


def beacon_rows(checkpoint, records):
    scored = pl.concat(part.records for part in Detector(checkpoint, frozen=True).process(records))
    return np.flatnonzero(scored["evidence_rhythm"] > 1)


@pytest.mark.parametrize(
    ("period", "changed", "is_beacon"),
    [
        (POLL_SECONDS, {}, False),
        (1.5 * POLL_SECONDS, {}, True),
        (POLL_SECONDS, {"src_bytes": 2 * POLL_BYTES}, True),
        (POLL_SECONDS, {"src_ip": "10.0.0.6"}, True),
        (POLL_SECONDS, {"dst_port": 8443}, True),
    ],
)
def test_a_timer_that_moves_vouches_for_itself_alone(checkpoint, period, changed, is_beacon):
    found = beacon_rows(checkpoint, calls(period * np.arange(100), **changed))
    assert bool(len(found)) == is_beacon


@pytest.mark.parametrize("period", [0.5, 2, 5])
def test_a_quick_beacon_takes_hundreds_of_connections(checkpoint, period):
    assert 150 < beacon_rows(checkpoint, calls(period * np.arange(1000)))[0] < 500


def test_a_day_without_a_break_is_a_beacon_whatever_its_times_and_sizes(checkpoint):
    rng = np.random.default_rng(1)
    offsets = np.cumsum(rng.choice([5, 40, 600], 400))
    sizes = {name: rng.lognormal(7, 2, 400).astype(int) for name in ("src_bytes", "dst_bytes")}
    first = beacon_rows(checkpoint, calls(offsets, **sizes))[0]
    assert offsets[first] / HOUR == pytest.approx(8, abs=0.3)
    assert not len(beacon_rows(checkpoint, calls(offsets + HOUR * (offsets // HOUR), **sizes)))


def test_connections_that_are_logged_late_do_not_break_a_rhythm(checkpoint):
    beats = calls(200.0 * np.arange(40))
    held_open = calls(200.0 * np.arange(40) - 2 * HOUR, duration=2.0 * HOUR, src_port=range(40))
    logged = pl.concat([held_open, beats]).sort(pl.col("ts") + pl.col("duration"))
    assert len(beacon_rows(checkpoint, logged)) > 40
