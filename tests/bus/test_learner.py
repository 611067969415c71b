import time

import polars as pl
import pytest

from pipeline.bus.agents import learner
from pipeline.bus.agents.assign import AssignAgent
from pipeline.bus.agents.columns import stamped
from pipeline.bus.agents.learner import LearnerAgent, LearnerState
from pipeline.bus.delivery.partitions import Journal
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import SCORED
from pipeline.bus.step import MESSAGE_TIME, Batch, Output
from pipeline.detector.learning import warm_up
from pipeline.detector.learning.learner import Learner
from pipeline.detector.model.archive import unpack
from pipeline.detector.model.version import Model
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import assign
from pipeline.detector.stages.update import update
from pipeline.detector.tracking.tracker import Tracker
from pipeline.errors import RarepathError


def offered(flows):
    origin = {"partition": 0, "offset": 0, MESSAGE_TIME: 0.0, "backlog": False}
    return flows.with_columns(**{name: pl.lit(value) for name, value in origin.items()})


def test_warm_up_starts_again_if_its_records_give_no_model(office, monkeypatch, caplog):
    def refuse(*_):
        raise RarepathError("nearly all of these records are scans or floods")

    monkeypatch.setattr(warm_up, "train", refuse)
    settings = DetectorSettings(warm_up=100)
    state = LearnerState(settings)
    journal, stored = Journal("key", state, []), []
    for counts in ([30], [20], [60, 70]):
        for count in counts:
            assert state.take(offered(office.clean[:count])) == (count, None)
        for write in journal.writes():
            stored = [] if write.command == "DEL" else [*stored, write.argument]
    heir = LearnerState(settings)
    Journal("key", heir, stored)
    assert heir.warm_up.records.equals(office.clean[:70].drop("label"))
    assert "warm-up starts again" in caplog.text


def test_input_does_not_wait_for_ever_for_an_offer_that_was_lost(store, monkeypatch):
    models, output = Models(store), Output()
    assigner, publisher = (
        AssignAgent(store, models, 0),
        LearnerAgent(store, models, DetectorSettings()),
    )
    store.redis.hset(store.key("warm_up"), "offered", 50)
    assert not assigner.ready()
    tick = [Batch(0, publisher.new_state(0), 0)]
    publisher.step(tick, output)
    assert output.increments["warm_up"]["settled"] == 0
    monkeypatch.setattr(learner, "OFFER_SECONDS", 0)
    publisher.step(tick, output)
    assert output.increments["warm_up"]["settled"] == 50


@pytest.mark.parametrize("backlog", [False, True])
def test_only_in_a_backlog_is_the_index_of_relations_freed_for_learning(
    store, trained, monkeypatch, backlog
):
    monkeypatch.setattr(learner, "MIN_VERSION_SECONDS", 0)
    models = Models(store)
    store.redis.hset(store.key(SCORED), "0", models.load(trained).version)
    store.redis.hset(store.key("counters"), "learned", trained.model.settings.refresh)
    agent = LearnerAgent(store, models, DetectorSettings())
    state = agent.new_state(0)
    state.learner = Learner(models.checkpoint())
    relations = state.learner.model.relations
    index = relations.index
    agent.step([Batch(0, state, time.time(), backlog=backlog)], Output())
    assert (relations.index is not index) == backlog


@pytest.mark.parametrize("rolled_back", [False, True])
def test_a_rollback_drops_the_samples_that_wait(store, trained, office, monkeypatch, rolled_back):
    monkeypatch.setattr(learner, "MIN_VERSION_SECONDS", 0)
    models, output = Models(store), Output()
    model = models.load(trained)
    updated = update(model, Tracker(model), assign(model, office.attacked[:3000]), learning=True)
    samples = stamped(updated.samples, store.layout.epoch, model)
    agent = LearnerAgent(store, models, DetectorSettings(refresh=1))
    state = agent.new_state(0)
    agent.step([Batch(0, state, time.time(), frames={"samples": [samples]})], Output())
    if rolled_back:
        model = models.load(trained)
    store.redis.hset(store.key("counters"), "learned", 1)
    store.redis.hset(store.key(SCORED), "0", model.version)
    agent.step([Batch(0, state, time.time())], output)
    published = unpack(Model, output.values[f"model:{model.version + 1}"], "")
    assert (published.age == model.age) == rolled_back
