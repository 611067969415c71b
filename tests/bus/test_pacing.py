"""A backlog, with learning on, against the same records in a file."""

import time

import polars as pl
import pytest

from pipeline.bus.agents import pacing
from pipeline.bus.step import MESSAGE_TIME, Output
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import ATTACKS, DAY, HOUR, QUIET_ATTACKS, Office, simulate, spread
from tests.alerts.scenes import latest, revisions
from tests.bus.rig import zeek_messages
from tests.marks import long


def a_round(first_hour, hours, sent_at):
    times = pl.linear_space(first_hour * HOUR, (first_hour + hours) * HOUR, 600, eager=True)
    return times.to_frame("ts").with_columns(duration=0.0, partition=0, **{MESSAGE_TIME: sent_at})


def learner_answers(store):
    answered = pacing.answer_assign(store, output := Output())
    for key, value in output.values.items():
        store.redis.set(store.key(key), value)
    return answered


def update_takes(store, records):
    pacing.note_updated(0, records, output := Output())
    store.redis.hset(store.key(pacing.UPDATED), mapping=output.fields[pacing.UPDATED])


def test_assign_waits_after_half_a_day_until_the_learner_has_had_it(store):
    lead, first, second = pacing.Lead(store), a_round(0, 7, 1.0), a_round(7, 7, 2.0)
    lead.note(first)
    assert lead.may_go_on()
    lead.note(second)
    update_takes(store, first)
    assert not lead.may_go_on() and not learner_answers(store)
    update_takes(store, second)
    assert learner_answers(store) and not learner_answers(store)
    assert lead.may_go_on()


def test_a_live_stream_never_waits(store, monkeypatch):
    lead, a_day_later = pacing.Lead(store), time.monotonic() + DAY
    monkeypatch.setattr(pacing.time, "monotonic", lambda: a_day_later)
    lead.note(a_round(0, 30, 1.0))
    assert lead.may_go_on()


def test_assign_waits_only_once_for_a_learner_that_is_gone(store, monkeypatch):
    lead = pacing.Lead(store)
    lead.note(a_round(0, 30, 1.0))
    assert not lead.may_go_on()
    later = time.monotonic() + pacing.PATIENCE_SECONDS + 1
    monkeypatch.setattr(pacing.time, "monotonic", lambda: later)
    assert lead.may_go_on()
    lead.note(a_round(30, 30, 2.0))
    assert lead.may_go_on()


def test_rounds_shrink_while_they_hold_days_and_grow_back(store):
    lead = pacing.Lead(store)
    for _ in range(6):
        lead.resize(a_round(0, 1, 1.0))
    assert lead.share == 1
    lead.resize(a_round(0, 48, 1.0))
    assert lead.share == pytest.approx(1 / 8, rel=0.1)


def backlog(cluster, office, attacks):
    """Train on the first ten hours. Returns the last revisions on Kafka, and those of the file."""
    flows = pl.concat(simulate(office, attacks))
    split = (flows["ts"] >= office.start + 10 * HOUR).arg_max()
    young = train(flows[:split], DetectorSettings())
    save_checkpoint(young, cluster.folder / "young.model")
    cluster.call("init", "--model", "young.model", "--partitions", 2)
    cluster.send(zeek_messages(flows[split:]))
    cluster.environment["RAREPATH_UPDATE_EVERY"] = "0"
    cluster.start()
    assert cluster.drained(600)["missed_version"] == 0
    alerts = sorted(cluster.read("alerts"), key=lambda alert: alert["rarepath"]["revision"])
    return flows, latest(alerts), latest(revisions(Detector(young).process(flows[split:])))


def test_the_last_day_of_a_backlog_is_judged_by_a_model_that_knows_its_first(cluster):
    office = Office(hosts=6, days=4, seed=2)
    cluster.environment["RAREPATH_PUBLISH_SCORES"] = "1"
    backlog(cluster, office, [])
    versions = {score["model_version"] for score in cluster.read("scores")}
    assert len(versions) >= 3
    assert cluster.models.version(max(versions)).relations.clock > office.start + DAY


@long
def test_a_backlog_gives_the_attacks_of_the_file_and_no_more_false_alerts(cluster):
    office = Office(hosts=20, days=12, seed=2)
    attacks = spread(office, 7 * DAY, 12 * DAY, [*ATTACKS, *QUIET_ATTACKS])
    flows, *runs = backlog(cluster, office, attacks)
    labels = dict(flows.filter(pl.col("label") != "benign")["id", "label"].iter_rows())

    def shown(alert):
        return {labels[s["id"]] for s in alert["rarepath"]["samples"] if s["id"] in labels}

    on_kafka, in_file = (set().union(*map(shown, alerts)) for alerts in runs)
    false_on_kafka, false_in_file = (sum(not shown(a) for a in alerts) for alerts in runs)
    print(f"{on_kafka=} {in_file=} {false_on_kafka=} {false_in_file=}")
    assert on_kafka >= in_file
    assert false_on_kafka <= 1.25 * false_in_file + 2
