import zipfile
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.agents import block_types
from pipeline.bus.agents.assign import send_assigned
from pipeline.bus.agents.block_types import BlockReader
from pipeline.bus.agents.grouper import GrouperAgent
from pipeline.bus.agents.update import UpdateAgent
from pipeline.bus.delivery import blocks
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import SCORED, SENT, version_in_use
from pipeline.bus.step import MESSAGE_TIME, Batch, Output
from pipeline.detector.alerting import Alerter
from pipeline.ranking.findings import named_terms
from pipeline.ranking.weights import NATS
from tests.bus.rig import ROOT


@pytest.fixture
def sent(store, trained, office):
    """A frame of each type, as today's agents send it."""
    models, output = Models(store), Output()
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    scan = office.attacked.filter(label="scan")[:300]
    records = pl.concat([office.clean[:9000], scan]).drop("label").with_columns(**origins)
    output.send("warm_up", records)
    send_assigned(models.load(trained), records, store.layout, output)

    def batch(state, *types):
        frames = {name: [frame for frame, _ in output.frames[name]] for name in types}
        return [Batch(0, state, 0, frames=frames)]

    updater = UpdateAgent(store, models, lambda: 1)
    updater.step(batch(updater.new_state(0), "states"), output)
    return {name: each[0][0] for name, each in output.frames.items()}


def same(found, expected):
    assert_frame_equal(found, expected, check_column_order=False)


def test_a_block_of_any_release_is_read_with_todays_columns(store, sent):
    read = BlockReader(Models(store))
    for name in ("warm_up", "states", "samples", "trajectories"):
        for _ in ("at first", "once its columns are known"):
            same(read(name, sent[name]), sent[name])
            same(read(name, sent[name].with_columns(retired=1)), sent[name])

    def lacking(name, **defaults):
        typed = {n: pl.lit(value, sent[name].schema[n]) for n, value in defaults.items()}
        same(read(name, sent[name].drop(defaults)), read(name, sent[name]).with_columns(**typed))

    lacking("trajectories", spread=0)
    lacking("flagged", tried=0)
    for name in ("warm_up", "states", "flagged"):
        lacking(name, id=None)
    lacking("samples", domain=None, slots=0)
    # What `assign` derives is worked out anew.
    same(read("states", sent["states"].drop("peer", "distance")), sent["states"])


def test_terms_are_read_by_their_names(store, sent):
    other_release = {"pace": 3.0, "retired": 9.0, "rhythm": -1.5}
    frame = sent["flagged"][:1].with_columns(terms=pl.Series([other_release]))
    [terms] = BlockReader(Models(store))("flagged", frame)["terms"].to_list()
    assert named_terms(terms) == {"pace": 3.0, "rhythm": -1.5}


def test_a_findings_terms_still_add_up_to_its_score_after_a_block(store, sent):
    findings = BlockReader(Models(store))("flagged", blocks.unpack(blocks.pack(sent["flagged"])))
    assert findings["score"].max() > 1
    assert (findings["terms"].arr.sum() / NATS).to_list() == pytest.approx(findings["score"], 1e-4)
    same(block_types.with_named_terms(findings), sent["flagged"])


def test_the_blocks_of_format_1_get_their_types():
    with zipfile.ZipFile(ROOT / "tests/bus/samples/1.zip") as sample:
        topics = ("states", "samples", "trajectories", "flagged")
        types = [blocks.decode(t, sample.read(f"block/{t}/0"))[0].type for t in topics]
    assert types == ["states", "samples", "suspects", "flagged"]


def test_late_records_do_not_overtake_others_in_the_grouper(store, sent):
    def push(_model, rows, _now, backlog=False):
        pushed.extend((number, backlog) for number in rows["number"])
        return []

    pushed, alerter = [], SimpleNamespace(push=push, tick=lambda _: [])
    frame = sent["flagged"][:4].with_columns(
        number=pl.row_index(), backlog=pl.Series([False, True, False, False])
    )
    batch = Batch(0, alerter, 0, frames={"flagged": [frame]})
    GrouperAgent(store, Models(store)).step([batch], Output())
    assert pushed == [(0, True), (1, True), (2, False), (3, False)]


def test_the_learner_waits_for_the_versions_that_the_grouper_has_yet_to_read(store, sent):
    def commit(output):
        for key in (SENT, SCORED):
            if output.fields[key]:
                store.redis.hset(store.key(key), mapping=output.fields[key])

    models, output = Models(store), Output()
    updater = UpdateAgent(store, models, lambda: 1)
    updater.step([Batch(0, updater.new_state(0), 0, frames={"states": [sent["states"]]})], output)
    commit(output)
    version = models.live().version
    store.redis.hset(store.key(SCORED), mapping=dict.fromkeys("012", version + 20))
    assert version_in_use(store) < version

    findings, output = BlockReader(models)("flagged", sent["flagged"]), Output()
    batch = Batch(0, Alerter(AlertSettings()), 0, frames={"flagged": [findings]})
    GrouperAgent(store, models).step([batch], output)
    commit(output)
    assert output.increments["counters"]["alerts"] > 0
    assert version_in_use(store) == version + 20
