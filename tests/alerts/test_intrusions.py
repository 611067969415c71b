"""Findings of different stages add up to one story, and those of a busy, harmless host do not."""

import re

import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.hunt import hunt
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate, truth
from tests.alerts import scenes
from tests.alerts.crowds import PROBE, merged
from tests.alerts.scenes import MONDAY, OFFICE, alerts_on, latest
from tests.marks import long
from tests.office import later_weeks
from tests.ranking.scenes import (
    COLLEAGUE,
    DESKS,
    GB,
    HOST,
    MB,
    NOON,
    STRANGER,
    calls,
    download,
    flood,
    guesses,
    hop,
    kinds,
    probing,
    scene,
    session,
    upload,
)
from tests.relations.contacts import hosts

FOOTHOLD = calls(600)
DISCOVERY = probing(net="10.0.9", at=NOON + 20 * HOUR)
HOP = hop(at=NOON + 24 * HOUR)
COLLECTION = download(at=NOON + 30 * HOUR, src_ip=COLLEAGUE)
THEFT = upload(20 * GB, at=NOON + 46 * HOUR, src_ip=COLLEAGUE, dst_ip="192.0.2.8")
STORY = merged(FOOTHOLD, DISCOVERY, HOP, COLLECTION, THEFT)


def intrusions(alerts):
    return [alert for alert in alerts if alert["rule"]["name"] == "intrusion"]


def steps(intrusion):
    return [(stage["kind"], stage["host"]) for stage in intrusion["rarepath"]["stages"]]


@pytest.fixture(scope="module")
def revisions():
    detector, alerter = Detector(scenes.checkpoint(), frozen=True), Alerter(AlertSettings())
    batches = (scored for part in STORY.iter_slices(60) for scored in detector.process(part))
    told = [a for n, scored in enumerate(batches) for a in alerter.follow(scored, 3600.0 * n)]
    return told + alerter.flush(DAY)


def test_an_intrusion_keeps_its_id_as_it_grows(revisions):
    told = intrusions(revisions)
    sizes = [len(steps(each)) for each in told]
    assert len({each["rarepath"]["alert_id"] for each in told}) == 1
    assert sizes == sorted(sizes)
    assert sizes[0] == 2 < sizes[-1]


def test_it_tells_the_steps_in_order_and_names_the_first_host(revisions):
    last = intrusions(revisions)[-1]
    first = [("beacon", HOST), ("scan", HOST), ("lateral", HOST)]
    assert steps(last) == [*first, ("collection", COLLEAGUE), ("upload", COLLEAGUE)]
    assert last["message"].startswith(f"5 steps on 2 hosts, beginning with {HOST}, add up")
    assert last["host"]["ip"] == [HOST, COLLEAGUE]
    assert {STRANGER, "192.0.2.8"} <= set(last["related"]["ip"])
    assert len(last["rarepath"]["samples"]) == 5
    assert last["rarepath"]["severity"] == "high"


def test_its_stages_stay_alerts_of_their_own_and_it_outranks_them(revisions):
    others = {alert["rarepath"]["alert_id"]: alert["rarepath"] for alert in latest(revisions)}
    ours = others.pop(intrusions(revisions)[-1]["rarepath"]["alert_id"])
    assert {stage["alert_id"] for stage in ours["stages"]} == others.keys()
    assert not any("merged_into" in other for other in others.values())
    assert ours["score"] > max(other["score"] for other in others.values())


def test_a_stage_tells_of_the_whole_scan_though_it_keeps_one_probe(revisions):
    scan = intrusions(revisions)[-1]["rarepath"]["stages"][1]
    assert re.match(rf"{HOST} tried about 1\d\d services in ", scan["message"])


def test_steps_that_are_each_too_weak_for_an_alert_add_up():
    def just_too_weak(records, kind):
        """As many of the records as give no alert."""
        scores = scene(records).scored().records[f"evidence_{kind}"]
        return records[: (scores >= 0.95).arg_true()[0]]

    parts = (
        just_too_weak(FOOTHOLD, "beacon"),
        just_too_weak(probing(at=NOON + 20 * HOUR), "scan"),
        just_too_weak(download(50 * MB, count=400, every=5, at=NOON + 30 * HOUR), "collection"),
    )
    (alert,) = scene(*parts).alerts()
    assert [kind for kind, _ in steps(alert)] == ["beacon", "scan", "collection"]


NO_INTRUSION = {
    "an upload in regular pieces to changing addresses": [
        upload(300 * MB, count=24, every=HOUR, dst_ip=hosts(24, "198.51.101"))
    ],
    "two hosts that no hop links": (FOOTHOLD, COLLECTION),
    "a hop after which nothing happens there": (hop(at=NOON + 40 * HOUR), COLLECTION),
    "steps a week apart": (calls(), download(at=NOON + 8 * DAY)),
    "two beacons": (calls(), calls(every=411, dst_ip="192.0.2.8", src_bytes=9000)),
    "one connection that is long and large": (upload(duration=10.0 * HOUR),),
    "one upload in regular pieces": (upload(20 * MB, count=100),),
    "one run of slow guesses": (guesses(400, every=120),),
    "what outsiders try on a host": (
        calls(),
        flood(src_ip="192.0.2.8", dst_ip=HOST, **PROBE),
        probing(500, src_ip="192.0.2.9", dst_ip=HOST, dst_port=range(1, 501)),
    ),
}


@pytest.mark.parametrize("name", NO_INTRUSION)
def test_what_is_no_intrusion(name):
    found = kinds(scene(*NO_INTRUSION[name]).alerts())
    assert found
    assert "intrusion" not in found


def test_an_outsider_who_gets_in_is_the_first_step():
    (alert,) = intrusions(scene(session(at=NOON - HOUR), DISCOVERY).alerts())
    assert steps(alert) == [("new_service", HOST), ("scan", HOST)]


def test_a_busy_harmless_host_adds_up_to_no_intrusion():
    """It has many weak findings of three stages."""
    polls = [
        calls(25, every=200 + 17 * n, at=NOON + 3 * HOUR * n, dst_ip=peer, src_bytes=100 * 2**n)
        for n, peer in enumerate(hosts(12, "198.51.100"))
    ]
    attachments = upload(10 * MB, count=12, every=3 * HOUR, dst_ip=hosts(12, "198.51.101"))
    busy = scene(*polls, attachments, download(GB // 2, at=NOON + DAY))
    weak = busy.scored().findings.filter(pl.col("score") >= 0.5)
    assert weak["finding"].n_unique() >= 20
    assert {"beacon", "upload"} <= set(weak["kind"])
    assert intrusions(busy.alerts()) == []


@pytest.mark.parametrize("technique", ["campaign", "intrusion"])
def test_a_simulated_intrusion_is_one_that_begins_with_its_foothold(technique):
    attack = Attack(technique, MONDAY + 9 * HOUR, host=7)
    (alert,) = intrusions(alerts_on(scenes.traffic((attack,))))
    touched = {host for stage in truth(OFFICE, attack) for host in stage.hosts}
    assert steps(alert)[0] == ("beacon", DESKS[7])
    assert steps(alert)[-1][0] == "upload"
    assert set(alert["host"]["ip"]) <= touched


def test_a_hunt_leads_with_the_intrusion():
    background = pl.concat(simulate(Office(6, 3, OFFICE.seed, start=OFFICE.start + MONDAY)))
    first, *_ = hunt(merged(background, FOOTHOLD, DISCOVERY, download(at=NOON + 30 * HOUR)))
    assert (first["rule"]["name"], first["host"]["ip"][0]) == ("intrusion", HOST)


@long
def test_two_weeks_of_a_large_clean_office_have_no_intrusion():
    start = train(simulate(Office(1400, 7)), DetectorSettings())
    detector, alerter = Detector(start, metrics=False), Alerter(AlertSettings())
    for batch in later_weeks(Office(1400, 21)):
        for scored in detector.process(batch):
            assert [each["message"] for each in intrusions(alerter.follow(scored, 0.0))] == []
    assert detector.counts["scored"] > 1_000_000


def test_a_theft_in_one_piece_over_a_beacons_own_channel_is_a_step_of_its_own():
    theft = upload(GB, at=NOON + 10 * HOUR + 7)
    assert "intrusion" in kinds(scene(calls(), theft).alerts())
