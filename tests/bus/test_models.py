from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline.bus.agents.columns import by_version
from pipeline.bus.redis import transitions, worker_registry
from pipeline.bus.redis.catalogue import CATALOGUE, RELATIONS, Catalogue, publication
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import SCORED, SENT, version_in_use
from pipeline.bus.redis.store import Progress, StaleError, Write
from pipeline.bus.redis.transitions import TRANSITIONS, count_transitions, take_transitions
from pipeline.bus.redis.worker_registry import Membership, members
from pipeline.bus.step import Output
from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts
from pipeline.records.simulator import DAY


def commit(store, output):
    writes = [Write("SET", key, value) for key, value in output.values.items()]
    for key, amounts in output.increments.items():
        writes.append(Write("HINCRBY", key, {field: str(n) for field, n in amounts.items()}))
    store.commit([(store.claim("samples", 0)[0], Progress())], writes, output.expected)


def test_versions_and_snapshots_are_bounded(trained, monkeypatch):
    monkeypatch.setattr("pipeline.bus.redis.catalogue.pack", lambda content, **_: b"packed")
    keys, catalogue = {}, None
    for version in range(1, 201):  # four a day, and the last twenty by loads within one day
        checkpoint = replace(trained, model=replace(trained.model, version=version))
        now, replaced = min(version, 180) * DAY / 4, trained if version > 180 else None
        keys |= publication(catalogue, checkpoint, now, replaced)
        catalogue = Catalogue.parse(keys[CATALOGUE])
    snapshots = [*range(64, 181, 4), *range(195, 200)]
    assert [each.version for each in catalogue.snapshots] == snapshots
    assert {key for key, value in keys.items() if value} == {
        "catalogue",
        "checkpoint",
        "relations",
        *(f"model:{version}" for version in range(169, 201)),
        *(f"snapshot:{version}" for version in snapshots),
    }


@pytest.mark.parametrize(
    ("loaded_on", "now", "expected"),
    [(3.5, 3.75, 3.25), (3.5, 4.25, 3.25), (3.5, 6, 3.25), (None, 4.25, 3), (3.5, 20.75, 20)],
)
def test_a_plain_rollback_goes_behind_a_load_and_behind_midnight(
    trained, monkeypatch, loaded_on, now, expected
):
    monkeypatch.setattr("pipeline.bus.redis.catalogue.pack", lambda content, **_: b"packed")
    catalogue = None
    for version in range(1, int(now * 4) + 1):  # four a day
        checkpoint = replace(trained, model=replace(trained.model, version=version))
        replaced = trained if version / 4 == loaded_on else None
        writes = publication(catalogue, checkpoint, version * DAY / 4, replaced)
        catalogue = Catalogue.parse(writes[CATALOGUE])
    assert catalogue.last_trusted().version / 4 == expected


def test_relations_are_written_and_indexed_only_when_they_change(store, trained):
    def publish(relations, **options):
        model = replace(trained.model, version=shelf.live().version + 1, relations=relations)
        output = Output()
        output.values = publication(shelf.catalogue(), replace(trained, model=model), 0, **options)
        commit(store, output)
        return output.values.keys()

    shelf, whole = Models(store), trained.model.relations
    first = shelf.load(trained).version
    read = shelf.live().relations
    assert RELATIONS not in publish(whole, same_relations=True)
    assert shelf.live().relations is read
    assert RELATIONS in publish(replace(whole, table=whole.table[:5], baseline_until=1e9))
    for model in (shelf.live(), shelf.version(first), shelf.checkpoint().model):
        assert model.relations.table.equals(whole.table[:5])
    assert shelf.snapshot(first).model.relations.table.equals(whole.table)
    bare = Models(store, relations=False).live()
    assert bare.relations.table.is_empty()
    assert not bare.knows_relations


@pytest.mark.parametrize("published", [True, False])
def test_a_worker_takes_its_learners_relations_only_if_they_were_published(
    store, trained, published
):
    shelf = Models(store)
    first = shelf.load(trained)
    own = replace(first.relations, table=first.relations.table[:5])
    learned = replace(trained, model=replace(first, version=first.version + 1, relations=own))
    output = Output()
    output.values = publication(shelf.catalogue(), learned, 0)
    shelf.offer(output.values[CATALOGUE], own)
    if published:
        commit(store, output)
    else:
        Models(store).load(trained)  # it comes first, and takes that version's number
    assert shelf.live().version == learned.model.version
    assert (shelf.live().relations is own) == published


def test_the_slowest_scorer_that_has_work_holds_the_learner_back(store):
    def in_use(sent, scored):
        store.redis.hset(store.key(SENT), mapping=dict(enumerate(sent)))
        store.redis.hset(store.key(SCORED), mapping=dict(enumerate(scored)))
        return version_in_use(store)

    assert in_use(sent=[40, 39, 2], scored=[40, 20, 2]) == 20
    assert in_use(sent=[40, 39, 2], scored=[40, 39, 2]) == 40


def test_a_load_and_the_learner_cannot_overwrite_each_other(store, trained):
    shelf, output = Models(store), Output()
    first = shelf.load(trained)
    output.expect(CATALOGUE, store.get(CATALOGUE))
    output.set(CATALOGUE, b"the learner's")
    seen = []

    def overtaken(live):
        seen.append(live.model.version)
        if len(seen) == 1:
            Models(store).load(trained)
        return trained.succeeding(live.model)

    assert shelf.install(overtaken).version == first.version + 2
    assert seen == [first.version, first.version + 1]
    with pytest.raises(StaleError):
        commit(store, output)
    assert shelf.live().version == first.version + 2


def test_the_live_model_stands_in_for_a_version_that_is_gone(store, trained):
    shelf, output, rows = Models(store), Output(), pl.DataFrame({"n": [1, 2, 3]})
    live = trained.model.version
    versions = pl.Series([live, live + 7, live + 7])
    assert not list(by_version(rows, versions, shelf, output))
    shelf.load(trained)
    found = by_version(rows, versions, shelf, output)
    assert [(m.version, part["n"].to_list()) for m, part in found] == [(live, [1]), (live, [2, 3])]
    assert output.increments["counters"] == {"dropped": 3, "missed_version": 2}


def test_counts_are_folded_once_and_stay_bounded(store, monkeypatch):
    monkeypatch.setattr(transitions, "MAX_COUNTED", 60)
    chance = np.random.default_rng(0)
    counted = folded = TransitionCounts.empty()
    for _ in range(20):
        folding, counting = Output(), Output()
        folded += take_transitions(store, folding)
        new = TransitionCounts.of(*chance.integers(15, size=(2, 30)))
        count_transitions(new, counting)
        counted += new
        commit(store, counting)  # between the learner's reading and its commit
        commit(store, folding)
        assert len(store.counters(TRANSITIONS)) <= 60 + 30
    assert folded + take_transitions(store, Output()) == counted
    kept = sum(store.counters(TRANSITIONS).values())
    assert kept + store.counters()["retired_transitions"] == 600 > kept


def test_settings_may_change_once_the_other_workers_are_gone(store, monkeypatch):
    monkeypatch.setattr(worker_registry, "ABSENT_SECONDS", 1)

    def worker(budget):
        return Membership(store, ["score"], {"budget": budget}, {"budget": 10.0})

    killed, agreeing, changed = worker(None), worker(10.0), worker(5.0)
    killed.join()
    agreeing.join()
    assert len(members(store)) == 2
    agreeing.leave()
    changed.join()
    assert [each.settings for each in members(store).values()] == [{"budget": 5.0}]
    with pytest.raises(RarepathError, match=r"budget = 10\.0, but process \d+ on .* runs with 5"):
        killed.beat()  # it was only paused
