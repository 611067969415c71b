"""The tracker's memory, and what survives when its tables are full."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.detector.embedded import Detector
from pipeline.detector.model.migrations.tables import tables_of_format_1
from pipeline.detector.model_file import load_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.tracker import Tracker
from pipeline.signals.observations import CHANNELS, ENTITIES
from tests.detector.saved import SAMPLES
from tests.flows import ORDINARY, flows
from tests.marks import LONG
from tests.office import observe

NOW, PROXY, MEMORY = ORDINARY["ts"], "10.0.0.20", DetectorSettings().table_memory_mb
# Without it, memory and traffic shrink together, so that a table turns over in the same time.


def with_memory(checkpoint, megabytes):
    return checkpoint.adjusted(DetectorSettings(table_memory_mb=megabytes))


def visits(first, count, rate, sources):
    """Connections that each go to a new peer."""
    row = pl.int_range(first, first + count)
    octets = [11 + row // 2**24, *(row // 256**place % 256 for place in (2, 1, 0))]
    return flows(1)[np.zeros(count, int)].with_columns(
        ts=NOW + row / rate,
        src_ip=pl.lit(pl.Series(sources)).gather(row % len(sources)),
        dst_ip=pl.concat_str(octets, separator="."),
        src_bytes=(2 ** (7 + row.hash(1) % 700 / 100)).cast(pl.Int64),
        dst_bytes=(2 ** (9 + row.hash(2) % 900 / 100)).cast(pl.Int64),
    )


def among(rate, sources, own, seconds):
    """Batches of visits, with the records `own` in their places."""
    for first in range(0, int(rate * seconds), 50_000):
        count = min(50_000, int(rate * seconds) - first)
        now = pl.col("ts").is_between(NOW + first / rate, NOW + (first + count) / rate, "left")
        yield pl.concat([visits(first, count, rate, sources), own.filter(now)]).sort("ts")


def beacons(hosts, period, count):
    times = NOW + period * (np.arange(count)[:, None] + np.linspace(0, 0.9, len(hosts)))
    peers = [f"198.51.100.{n}" for n in range(len(hosts))] * count
    return flows(times.size, ts=times.ravel(), src_ip=hosts * count, dst_ip=peers)


def flagged(detector, batches, kind):
    parts = (part.records for batch in batches for part in detector.process(batch))
    found = pl.concat(part.filter("flagged", pl.col(f"evidence_{kind}") >= 1) for part in parts)
    return set(found["peer"])


def test_a_busy_proxys_beacons_survive_417_new_peers_a_second(office_model):
    megabytes = MEMORY if LONG else 8
    own = beacons([PROXY] * 5, 120, 25)
    detector = Detector(with_memory(office_model, megabytes), frozen=True)
    batches = among(417 * megabytes / MEMORY, [PROXY], own, 3000)
    assert flagged(detector, batches, "beacon") >= set(own["dst_ip"])
    assert detector.counts["evicted"] >= 5


def test_beacons_survive_12_000_new_channels_a_second(office_model):
    megabytes = MEMORY if LONG else 1
    hosts = [f"10.1.{n >> 8}.{n & 255}" for n in range(40 * megabytes + 150)]
    own = beacons(hosts[:20], 120, 22)
    detector = Detector(with_memory(office_model, megabytes), frozen=True)
    batches = among(12_000 * megabytes / MEMORY, hosts, own, 2640)
    assert flagged(detector, batches, "beacon") >= set(own["dst_ip"])


def test_a_slow_upload_through_a_busy_proxy_adds_up(office_model):
    own = beacons([PROXY], 600, 5).with_columns(src_bytes=pl.lit(12_000_000, pl.Int64))
    detector = Detector(with_memory(office_model, 4), frozen=True)
    batches = among(417 * 4 / MEMORY, [PROXY], own, 3000)
    assert flagged(detector, batches, "upload") == set(own["dst_ip"])


def test_visits_that_never_return_cost_nothing_and_full_tables_ignore_batch_cuts(office_model):
    start = with_memory(office_model, 1)
    records = next(among(4, [PROXY], beacons([PROXY] * 5, 120, 25), 3000))
    whole, cut, calm = (Detector(start, frozen=True) for _ in range(3))
    (expected,) = whole.process(records)
    parts = [part.records for batch in records.iter_slices(1111) for part in cut.process(batch)]
    assert_frame_equal(pl.concat(parts), expected.records, check_exact=True)
    assert whole.counts["evicted"] == cut.counts["evicted"] > 0
    list(calm.process(visits(0, 12_000, 4, [PROXY])))
    assert calm.counts["evicted"] == 0


@pytest.mark.parametrize("workers", [1, 4, 48])
def test_each_worker_gives_its_own_shards_all_of_its_memory(office_model, workers):
    tracker = Tracker(office_model.model, range(0, SHARDS, workers))
    assert sum(table.rows.nbytes for table in tracker._tables.values()) == pytest.approx(
        MEMORY << 20, rel=0.01
    )


def test_a_worker_keeps_its_rows_when_shards_come_and_go(office_model):
    model = with_memory(office_model, 16).model
    hosts = [f"10.1.0.{n}" for n in range(200)]
    assigned = assign(model, visits(0, 600, 1, hosts))
    tracker, kept = Tracker(model), assigned["shard"].to_numpy() % 4 == 0
    observe(tracker, model, assigned)
    tracker.own(range(0, SHARDS, 4))
    tracker.own(range(SHARDS))
    np.testing.assert_array_equal(observe(tracker, model, assigned).channels.fresh, ~kept)


@pytest.mark.parametrize("megabytes", [8, MEMORY, 2 * MEMORY])
def test_the_rows_of_format_1_survive_at_any_size(megabytes):
    checkpoint = with_memory(load_checkpoint(SAMPLES / "1.model"), megabytes)
    stored = tables_of_format_1(
        checkpoint.position.entities, 10, checkpoint.model.durations.hsmm.filter_size
    )
    tracker = Tracker(checkpoint.model)
    tracker.apply(checkpoint.position.entities)
    for name, _, dtype, packed in stored:
        if column := {ENTITIES: "number", CHANNELS: "pace"}.get(name):
            count = len(packed) // (4 + dtype.itemsize)
            old, new = np.frombuffer(packed, dtype, offset=4 * count), tracker._tables[name].rows
            assert sorted(new[new["hits"] > 0][["key", column]].tolist()) == sorted(
                old[["key", column]].tolist()
            )
            assert count > 5
