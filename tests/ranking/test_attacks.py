"""Attacks that an excuse, a floor or a cap would hide, and harmless things that resemble them."""

from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.feedback import Feedback
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, Office, simulate
from tests.alerts import scenes
from tests.alerts.crowds import merged
from tests.alerts.scenes import OFFICE, alerts_on, latest
from tests.ranking.scenes import (
    COLLEAGUE,
    DESKS,
    DEVICE,
    GB,
    HOST,
    INSIDE,
    INSIDER,
    MB,
    NOON,
    STRANGER,
    by_each,
    calls,
    download,
    guesses,
    hop,
    kinds,
    met,
    scene,
    shell,
    upload,
)

PING = {"proto": "icmp", "src_port": 8, "dst_port": 0, "service": None, "conn_state": "OTH"}
TRAINED_TIMER = {"rhythm": 300, "slots": 150, "connections": 2000}

ATTACKS = {
    "2 GB of which a third comes back": ("upload", scene(upload(2 * GB, dst_bytes=2 * GB // 3))),
    "2 GB by ping": ("upload", scene(upload(2 * GB, dst_bytes=2 * GB, **PING))),
    "2 GB in FTP's pieces": (
        "upload",
        scene(upload(MB, count=2000, every=2, duration=1.0, dst_port=range(30_000, 32_000))),
    ),
    "a beacon to a peer with 7 other clients": (
        "beacon",
        scene(calls(864), known=met(7, client=DESKS[1:8])),
    ),
    "a beacon to a peer that showed a trace of rhythm in training": (
        "beacon",
        scene(calls(864), known=met(rhythm=6, slots=3)),
    ),
    "a known timer's next address": (
        "beacon",
        scene(calls(), known=met(server="192.0.2.8", **TRAINED_TIMER)),
    ),
    "a beacon whose peer another host polled in training": (
        "beacon",
        scene(calls(), known=met(client=COLLEAGUE, **TRAINED_TIMER)),
    ),
    "a server's first hop to a service that a crowd uses": (
        "lateral",
        scene(
            hop(INSIDER, DEVICE, port=22),
            known=[
                met(12, client=DESKS[:12], server=each, port=22, **INSIDE)
                for each in (INSIDER, DEVICE)
            ],
        ),
    ),
    "25 MB from a host at a new address": ("upload", scene(upload(25 * MB, src_ip=DEVICE))),
    "300 kB of mail from a PC that never sends any": (
        "upload",
        scene(upload(300_000, dst_port=587)),
    ),
    "20 GB from the file server": ("collection", scene(download())),
}
HARMLESS = {
    "1.3 MB to a new site": scene(upload(1.3 * MB)),
    "a large download": scene(download(5 * GB, dst_ip=STRANGER, dst_port=443)),
    "a page that polls for ten minutes": scene(calls(60, every=10)),
    "a timer that the whole office keeps": scene(
        calls(864), known=met(12, client=DESKS[1:13], **TRAINED_TIMER)
    ),
    "the backup that was in training": scene(upload(), known=met(uploaded=GB)),
}


@pytest.mark.parametrize("name", ATTACKS)
def test_the_attack_gets_an_alert_of_its_kind(name):
    kind, attack = ATTACKS[name]
    assert kind in kinds(attack.alerts())


@pytest.mark.parametrize("name", HARMLESS)
def test_the_harmless_thing_gets_no_alert_that_names_an_attack(name):
    assert set(kinds(HARMLESS[name].alerts())) <= {"novel"}


def test_the_pieces_of_a_theft_are_told_as_their_sum():
    (alert,) = ATTACKS["2 GB in FTP's pieces"][1].alerts()
    assert f"{HOST} sent 2 GB to {STRANGER}" in alert["message"]


def test_a_beacon_of_three_days_is_told_from_its_first_call():
    """It is so slow that it is first flagged after some hours."""
    records = calls(145, every=1800)
    assert not scene(records).scored().records["flagged"][:10].any()
    (alert,) = scene(records).alerts()
    assert "about every 30 min for 3 days" in alert["message"]
    assert alert["event"]["start"] == "2026-01-12T12:00:00.000Z"
    assert alert["rarepath"]["count"] == 145


LATE_VICTIM = DESKS[15]


@cache
def outbreak(behaviour):
    """A dozen hosts do it for four days. Then a later victim begins."""
    options = {calls: {"count": 4 * 144, "every": 600}, upload: {"count": 4, "every": DAY}}
    dozen = by_each(DESKS[:12], behaviour, **options[behaviour])
    return dozen, behaviour(at=NOON + 4 * DAY, src_ip=LATE_VICTIM)


@pytest.mark.parametrize("behaviour", [calls, upload])
def test_an_outbreak_does_not_make_itself_normal(behaviour):
    dozen, late = outbreak(behaviour)
    detector = Detector(scenes.checkpoint().adjusted(DetectorSettings(refresh=len(dozen) // 4)))
    batches = [*detector.process(dozen), *detector.process(late)]
    assert detector.model.version >= scenes.checkpoint().model.version + 4
    assert any(each.records.filter(src_ip=LATE_VICTIM)["flagged"].any() for each in batches)
    (alert,), (single,) = latest(scenes.revisions(batches)), scene(late).alerts()
    assert alert["rule"]["name"] == single["rule"]["name"] != "change"
    assert LATE_VICTIM in alert["host"]["ip"]
    assert alert["rarepath"]["score"] > single["rarepath"]["score"]
    assert "look like an outbreak" in alert["message"]


def test_a_malicious_verdict_on_an_outbreak_flags_a_later_victims_first_calls():
    (alert,) = scene(by_each(DESKS[:12], calls)).alerts()
    verdicts = AllowList().adding(Feedback.on(alert, datetime.now(UTC), verdict="malicious"))
    first_calls = calls(6, at=NOON + DAY, src_ip=LATE_VICTIM)
    assert scene(first_calls).alerts() == []
    (later,) = scene(first_calls, confirmed=verdicts.confirmed).alerts()
    assert later["host"]["ip"] == [LATE_VICTIM]


def test_a_daily_shell_never_becomes_a_habit():
    days = 30
    detector = Detector(scenes.checkpoint().adjusted(DetectorSettings(refresh=3)), metrics=False)
    batches = list(detector.process(shell(count=days, every=DAY)))
    assert all(each.records["flagged"].all() for each in batches)
    (alert,) = latest(scenes.revisions(batches))
    assert (alert["rule"]["name"], alert["rarepath"]["count"]) == ("long_connection", days)


def test_an_implant_in_the_training_logs_is_a_lead_and_is_not_pardoned():
    office = Office(hosts=6, days=3, seed=OFFICE.seed)
    implant = calls(4 * 288, at=office.start)
    before = pl.col("ts") < office.end
    start = train(merged(*simulate(office), implant.filter(before)), DetectorSettings())
    lead = start.model.leads[0]
    assert (lead.kind, lead.host, lead.peer) == ("beacon", HOST, STRANGER)
    assert kinds(alerts_on(implant.filter(~before), start=start)) == ["beacon"]


@pytest.mark.xfail(strict=True, reason="A known miss: with no rhythm at all, it scores under 1")
def test_a_day_of_calls_is_a_beacon_whatever_their_times_and_sizes():
    rng = np.random.default_rng(1)
    times = NOON + np.cumsum(rng.choice([5, 40, 600], 400))
    sizes = {name: rng.lognormal(7, 2, 400).astype(int) for name in ("src_bytes", "dst_bytes")}
    (alert,) = scene(calls(400, ts=times, **sizes)).alerts()
    assert alert["rule"]["name"] == "beacon"
    assert "at irregular times" in alert["message"]


def test_an_implant_is_told_apart_from_a_shared_poller_of_the_same_size():
    poller = "192.0.2.99"
    shared = met(2, client=DESKS[1:3], server=poller)
    both = scene(calls(600, 120.0), calls(40, 1800.0, dst_ip=poller), known=shared)
    (implant,) = (alert for alert in both.alerts() if STRANGER in alert["related"]["ip"])
    assert poller not in implant["related"]["ip"]
    assert "about every 2 min" in implant["message"]


def test_a_clock_that_has_kept_its_timer_for_days_gives_no_alert():
    ntp = {"proto": "udp", "dst_port": 123, "src_bytes": 48, "dst_bytes": 48, "src_packets": 1}
    known = met(port=123, proto="udp")
    assert scene(calls(3000, 65.0, **ntp), known=known).alerts() == []


def test_guessing_at_a_login_that_nobody_had_used_is_one_alert():
    assert kinds(scene(guesses(300, dst_ip=INSIDER)).alerts()) == ["burst"]
