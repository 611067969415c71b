"""What all measures must do, whatever they measure."""

import gc
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.tracker import Tracker
from pipeline.ranking.batch import Policy
from pipeline.signals import behaviour, states
from tests.alerts import scenes
from tests.flows import ORDINARY, flows
from tests.ranking.everything import eventful_day


@pytest.fixture(scope="module")
def model():
    return scenes.checkpoint().model


@pytest.fixture(scope="module")
def assigned(model):
    return assign(model, eventful_day())


@pytest.fixture(scope="module")
def whole(model, assigned):
    return measures(model, [assigned])


def measures(model, batches, tracker=None):
    tracker, parts = tracker or Tracker(model), []
    for batch in batches:
        seen, _ = tracker.observe(batch, model.relations, Policy(), True)
        *signals, unnamed_share = behaviour.measure(seen)
        signals.append(states.follow(model, seen).oddness)
        columns = {name: values for signal in signals for name, values in signal._asdict().items()}
        parts.append(pl.DataFrame(columns | {"unnamed_share": unnamed_share}))
    return pl.concat(parts)


def test_the_day_moves_every_measure_and_none_is_negative_or_undefined(whole):
    for column in whole:
        assert column.n_unique() > 1, column.name
        assert (column.cast(float) >= 0).all() and column.cast(float).is_not_nan().all(), (
            column.name
        )


@pytest.mark.parametrize("seed", range(2))
def test_where_batches_are_cut_changes_no_measure(model, assigned, whole, seed):
    inner = np.random.default_rng(seed).integers(3, len(assigned), 20)
    cuts = np.unique([0, 1, 2, *inner, len(assigned)])
    parts = map(assigned.slice, cuts, np.diff(cuts))
    assert_frame_equal(measures(model, parts), whole, check_exact=True)


def test_a_tracker_that_is_restored_from_a_dump_and_changes_measures_the_same(
    model, assigned, whole
):
    first, second, rest = assigned.iter_slices(len(assigned) // 3 + 1)
    tracker, restored = Tracker(model), Tracker(model)
    measures(model, [first], tracker)
    restored.apply(tracker.dump())
    tracker.changes()
    measures(model, [second], tracker)
    restored.apply(tracker.changes())
    assert_frame_equal(measures(model, [rest], restored), whole.tail(len(rest)), check_exact=True)


def test_a_worker_with_half_of_the_shards_measures_the_same(model, assigned, whole):
    own = assigned["shard"] < SHARDS // 2
    alone = measures(model, [assigned.filter(own)], Tracker(model, range(SHARDS // 2)))
    assert_frame_equal(alone, whole.filter(own), check_exact=True)


def test_memory_does_not_grow_with_hosts_and_peers(model):
    ends = [f"{n >> 8}.{n & 255}" for n in range(20_000)]
    sources, peers = ([f"{net}.{end}" for end in ends] for net in ("10.9", "198.18"))
    times = ORDINARY["ts"] + np.arange(len(ends))
    records = flows(len(ends), ts=times, src_ip=sources, dst_ip=peers, dst_port=1, conn_state="S0")
    first, *others = assign(model, records).iter_slices(5000)
    measures(model, [first], tracker := Tracker(model))
    tracemalloc.start()
    try:
        measures(model, others, tracker)
        gc.collect(1)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 4 * sum(map(len, others))  # less than one number for each record
