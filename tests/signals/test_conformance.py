"""What every signal in the registry must do."""

import gc
import tracemalloc
from collections import Counter
from dataclasses import fields, replace

import numpy as np
import polars as pl
import pytest
from pipeline.signals.registry import KINDS, SIGNALS

from pipeline.alerts.summaries import summarise
from pipeline.detector.embedded import Detector
from pipeline.detector.model.archive import pack, unpack
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.tracker import Tracker
from pipeline.records.simulator import HOUR, Attack, Office, simulate
from pipeline.signals.baselines import StateChange
from pipeline.signals.observations import Traits
from tests.alerts.scenes import SCHEMA
from tests.flows import ORDINARY, flows
from tests.relations.contacts import contacts

ATTACKS = ("scan", "guessing", "beacon", "exfiltration", "campaign", "spraying", "long-connection")
DEVICE = "10.0.5.5"  # it has one outside peer


@pytest.fixture(scope="module")
def model(office_model):
    usual = contacts(client=DEVICE, server="192.0.2.1", connections=500)
    relations = office_model.model.relations.merged(usual, baseline=True)
    return replace(office_model.model, relations=relations)


@pytest.fixture(scope="module")
def records():
    attacks = [Attack(kind, (5 + host) * HOUR, host) for host, kind in enumerate(ATTACKS)]
    day = pl.concat(simulate(Office(20, 1), attacks))
    new_peer = flows(1, ts=day["ts"].max(), src_ip=DEVICE, line=len(day) + 1)
    asked = {"query": "x.example.net", "query_domain": "example.net", "query_bytes": 60}
    tunnel = day.filter(dst_port=53).gather_every(5).with_columns(queries=pl.lit(1, pl.Int64))
    tunnel = tunnel.with_columns(pl.lit(v, day.schema[n]).alias(n) for n, v in asked.items())
    # Some connections come twice, so that every signal also meets rows that open none.
    return pl.concat([day, day.gather_every(7), tunnel, new_peer]).sort("line")


@pytest.fixture(scope="module")
def assigned(model, records):
    return assign(model, records)


@pytest.fixture(params=SIGNALS)
def signal(request, model):
    return model.baseline.signals[request.param]


def results(signal, model, batches, tracker=None):
    """Its measures and its evidence, with no other signal running."""
    tracker, parts = tracker or Tracker(model), []
    for batch in batches:
        seen = tracker.observe(model, batch)
        measured = signal.measure(seen)
        assert type(measured) is signal.measures
        parts.append(pl.DataFrame(measured._asdict() | {"evidence": signal.weigh(measured, seen)}))
    return pl.concat(parts)


def test_where_batches_are_cut_changes_nothing(signal, model, assigned):
    whole = results(signal, model, [assigned])
    assert whole[signal.measures._fields[0]].n_unique() > 1
    assert (whole["evidence"].max() > 0) == signal.judges
    inner = np.random.default_rng(0).integers(3, len(assigned), 20)
    cuts = np.unique([0, 1, 2, *inner, len(assigned)])
    parts = map(assigned.slice, cuts, np.diff(cuts))
    assert results(signal, model, parts).equals(whole)


def test_saved_and_loaded_it_goes_on_as_it_would_have(signal, model, assigned):
    first, second, rest = assigned.iter_slices(len(assigned) // 3 + 1)
    tracker, restored = Tracker(model), Tracker(model)
    results(signal, model, [first], tracker)
    restored.apply(tracker.dump())
    tracker.changes()
    results(signal, model, [second], tracker)
    restored.apply(tracker.changes())
    loaded = unpack(Model, pack(model), "the model")
    went_on = results(loaded.baseline.signals[signal.name], loaded, [rest], restored)
    assert went_on.equals(results(signal, model, [rest], tracker))


@pytest.fixture(scope="module")
def strangers(model):
    """Batches in which every host and every peer is new."""
    ends = [f"{n >> 8}.{n & 255}" for n in range(20_000)]
    sources, peers = ([f"{net}.{end}" for end in ends] for net in ("10.9", "198.18"))
    times = ORDINARY["ts"] + np.arange(len(ends))
    records = flows(len(ends), ts=times, src_ip=sources, dst_ip=peers, dst_port=1, conn_state="S0")
    return list(assign(model, records).iter_slices(5000))


def test_its_memory_does_not_grow_with_hosts_and_peers(signal, model, strangers):
    tracker = Tracker(model)
    results(signal, model, strangers[:1], tracker)
    tracemalloc.start()
    try:
        results(signal, model, strangers[1:], tracker)
        gc.collect(1)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 4 * sum(map(len, strangers[1:]))  # less than one number for each


def test_its_state_moves_with_its_shard(signal, model, assigned):
    """On the bus, a worker has only some of the shards."""
    own = assigned["shard"] < SHARDS // 2
    alone = results(signal, model, [assigned.filter(own)])
    assert alone.equals(results(signal, model, [assigned]).filter(own))


def test_it_weighs_with_its_default_baseline_and_after_states_have_changed(signal, model, assigned):
    count = len(model.contexts)
    # The first two states merge, and a new one comes out of the last.
    heirs = np.maximum(np.arange(count) - 1, 0)
    change = StateChange(heirs, np.arange(count) == count - 1, np.array([count - 1]))
    seen = Tracker(model).observe(model, assigned)
    measured, default = signal.measure(seen), type(signal)()
    moved = replace(seen, context=heirs[seen.context])
    for baseline in (default, default.remap_states(change)):
        evidence = baseline.weigh(measured, seen)
        assert np.isfinite(evidence).all()
        assert evidence.min() >= 0
    before, after = signal.weigh(measured, seen), signal.remap_states(change).weigh(measured, moved)
    np.testing.assert_array_equal(after[seen.context > 1], before[seen.context > 1])
    assert (after <= before).all()


@pytest.fixture(scope="module")
def activity(office_model, records):
    (scored,) = Detector(office_model, frozen=True).process(records)
    flagged = np.flatnonzero(scored.records["flagged"])
    found = summarise(scored.records, np.zeros(len(records), np.uint8), flagged)
    return max((each.activity for each in found), key=lambda activity: activity.records)


def test_its_kind_is_published_and_its_sentence_names_the_port(signal, activity):
    assert KINDS[signal.kind.name] is signal.kind
    assert signal.kind.name in SCHEMA["$defs"]["kind"]["enum"]
    assert activity.named_ports in signal.kind.sentence(activity)
    assert {*signal.quoted, *signal.published} <= set(signal.measures._fields)


def test_no_two_measures_share_a_column():
    names = Counter(name for signal in SIGNALS.values() for name in signal.measures._fields)
    names.update(field.name for field in fields(Traits))
    assert max(names.values()) == 1
