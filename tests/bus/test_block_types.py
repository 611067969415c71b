import zipfile
from types import SimpleNamespace

import polars as pl
import pytest
from pipeline.detector.evidence import CAUSES
from polars.testing import assert_frame_equal

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.agents.assign import send_assigned
from pipeline.bus.agents.block_types import BlockReader
from pipeline.bus.agents.grouper import GrouperAgent
from pipeline.bus.agents.score import ScoreAgent
from pipeline.bus.agents.update import UpdateAgent
from pipeline.bus.delivery import blocks
from pipeline.bus.redis.models import Models
from pipeline.bus.step import MESSAGE_TIME, Batch, Output
from pipeline.detector.alerting import Alerter
from tests.bus.rig import ROOT


@pytest.fixture
def sent(store, trained, office):
    """A frame of each type, as today's agents send it."""
    models, output = Models(store), Output()
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    scan = office.attacked.filter(label="scan")[:300]
    records = pl.concat([office.clean[:9000], scan]).drop("label").with_columns(**origins)
    output.send("warm_up", records)
    send_assigned(models.load(trained), records, store.layout.epoch, output)

    def batch(state, *types):
        frames = {name: [frame for frame, _ in output.frames[name]] for name in types}
        return [Batch(0, state, 0, frames=frames)]

    updater = UpdateAgent(store, models, lambda: 1)
    updater.step(batch(updater.new_state(0), "states"), output)
    ScoreAgent(store, models).step(batch(None, "trajectories", "suspects"), output)
    return {name: each[0][0] for name, each in output.frames.items()}


def same(found, expected):
    assert_frame_equal(found, expected, check_column_order=False)


def test_a_block_of_any_release_is_read_with_todays_columns(store, sent):
    read = BlockReader(Models(store))
    assert len(sent) == 6
    for name, frame in sent.items():
        for _ in ("at first", "once its columns are known"):
            same(read(name, frame), frame)
            same(read(name, frame.with_columns(retired=1)), frame)

    def lacking(name, **defaults):
        typed = {n: pl.lit(value, sent[name].schema[n]) for n, value in defaults.items()}
        same(read(name, sent[name].drop(defaults)), sent[name].with_columns(**typed))

    for name in ("trajectories", "suspects", "flagged"):
        lacking(name, evidence_dwell=0)
    for name in ("warm_up", "states", "suspects", "flagged"):
        lacking(name, id=None)
    lacking("samples", domain=None, contact=False)
    lacking("samples", peak=0)
    # What `assign` derives is worked out anew.
    same(read("states", sent["states"].drop("peer", "distance")), sent["states"])


def test_a_cause_is_read_by_its_name(store, sent):
    causes = pl.Series(["dwell", "retired"], dtype=pl.Enum(["retired", "dwell"]))
    frame = BlockReader(Models(store))("flagged", sent["flagged"][:2].with_columns(cause=causes))
    assert (frame["cause"].dtype, frame["cause"].to_list()) == (CAUSES.dtype, ["dwell", CAUSES[0]])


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


def test_the_grouper_gets_what_is_flagged_or_watched_and_can_tell_it(store, sent):
    output = Output()
    batch = Batch(0, Alerter(AlertSettings()), 0, frames={"flagged": [sent["flagged"]]})
    GrouperAgent(store, Models(store)).step([batch], output)
    assert output.increments["counters"]["alerts"] > 0

    calm = sent["suspects"][:2].with_columns(episode=0, watched=pl.Series([True, False]))
    ScoreAgent(store, Models(store)).step([Batch(0, None, 0, frames={"suspects": [calm]})], output)
    [(told, _)] = output.frames["flagged"]
    assert told.select("flagged", "watched").rows() == [(False, True)]
