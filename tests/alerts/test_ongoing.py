"""What goes on keeps its id and never goes quiet, and what has ended is not joined to the next."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.records.simulator import DAY, HOUR, Attack
from tests.alerts import scenes
from tests.alerts.crowds import merged
from tests.alerts.scenes import MONDAY, OFFICE, alerts_on, latest
from tests.flows import flows
from tests.office import END, later_weeks
from tests.ranking.scenes import DESKS, remote_work

START, DAYS = OFFICE.start + MONDAY, 12
HOST, OLD, NEW = OFFICE.address(6), "192.0.2.7", "192.0.2.8"


def uploads(times, peers=OLD):
    sizes = {"src_bytes": 300_000_000, "src_packets": 220_000, "duration": 60.0}
    return flows(len(times), ts=times, src_ip=HOST, dst_ip=peers, **sizes)


def day_by_day(added, restart):
    """The revisions of each day. With `restart`, each is a run of its own, a day after the last."""
    records = merged(*later_weeks(replace(OFFICE, days=7 + DAYS)), added)
    detector, alerter, days = Detector(scenes.checkpoint()), Alerter(AlertSettings()), []
    for number, day in enumerate(records.with_columns(day=END // DAY).partition_by("day")):
        now = number * DAY * restart
        days.append([a for s in detector.process(day.drop("day")) for a in alerter.follow(s, now)])
        if restart:
            days[-1] += alerter.flush(now)
            stored, detector, alerter = (
                alerter.dump(),
                Detector(detector.checkpoint),
                Alerter(AlertSettings()),
            )
            alerter.apply(stored)
    return days


def on(peer, alerts):
    return [alert for alert in alerts if peer in alert["related"]["ip"]]


def ids(alerts):
    return {alert["rarepath"]["alert_id"] for alert in alerts}


@pytest.fixture(scope="module", params=[False, True], ids=["one run", "daily runs"])
def days(request):
    """A beacon throughout, and a daily upload that moves to a new address on the seventh day."""
    beats = START + np.arange(0, DAYS * DAY - HOUR, 600.0)
    beacon = flows(len(beats), ts=beats, src_ip=OFFICE.address(2), dst_ip="192.0.2.99")
    daily = uploads(START + 10 * HOUR + DAY * np.arange(DAYS), [OLD] * 6 + [NEW] * (DAYS - 6))
    return day_by_day(pl.concat([beacon, daily]), restart=request.param)


def test_a_beacon_that_goes_on_is_one_alert_with_a_daily_update(days):
    told = [on("192.0.2.99", day) for day in days]
    assert all(told)
    alerts = [alert for day in told for alert in day]
    assert len(ids(alerts)) == 1
    assert [alert["rarepath"]["status"] for alert in alerts].count("open") == 1
    assert "This has gone on since 2026-01-12" in alerts[-1]["message"]
    assert alerts[-1]["rarepath"]["count"] > 144 * (DAYS - 2)


def test_a_daily_upload_stays_open_and_a_new_address_is_a_new_alert(days):
    before, after = [on(OLD, day) for day in days[:6]], [on(NEW, day) for day in days[6:]]
    assert all(before)
    assert all(after)
    (old,), (new,) = (ids(alert for day in told for alert in day) for told in (before, after))
    assert old != new
    assert after[-1][-1]["rarepath"]["count"] == DAYS - 6


def test_old_and_live_records_mixed_earn_no_excuse():
    minutes = np.arange(60)
    records = uploads(START + 60.0 * minutes - 30 * DAY * (minutes % 2))
    detector = Detector(scenes.checkpoint().adjusted(DetectorSettings(refresh=2)))
    scored = list(detector.process(records))
    assert all(each.records["flagged"].all() for each in scored)
    assert len(latest(scenes.revisions(scored))) <= 2  # one for each time


def test_oddness_that_recurs_with_one_peer_is_one_alert_until_it_pauses_for_days():
    odd = {"proto": "udp", "dst_port": 7777, "service": None, "dst_bytes": 9_000_000}
    records = flows(4, ts=START + HOUR * np.array([9, 12, 30, 100]), src_ip=HOST, **odd)
    (scored,) = Detector(scenes.checkpoint(), frozen=True).process(records)
    flagged = replace(scored, findings=scored.findings.filter(kind="novel").with_columns(score=1.1))
    alerts = latest(scenes.revisions([flagged]))
    found = [(alert["rule"]["name"], alert["rarepath"]["count"]) for alert in alerts]
    assert found == [("novel", 3), ("novel", 1)]


def test_two_attacks_eight_hours_apart_open_twice_under_another_score():
    attacks = tuple(Attack("scan", MONDAY + hour * HOUR, host=6) for hour in (8, 16))
    start = scenes.checkpoint().adjusted(DetectorSettings(score="distance"))
    alerter = Alerter(AlertSettings(openings_only=True))
    batches = Detector(start).process(scenes.traffic(attacks))
    opened = [alert for scored in batches for alert in alerter.follow(scored, 0.0)]
    first, second = (
        [alert["rarepath"]["alert_id"] for alert in scenes.about(opened, a)] for a in attacks
    )
    assert len(first) == len(second) == 1
    assert first != second


@pytest.mark.parametrize(
    ("kind", "score", "level"),
    [("order", 9, "medium"), ("scan", 1.1, "low"), ("scan", 1.5, "medium"), ("scan", 2, "high")],
)
def test_levels_follow_the_score_and_mere_oddness_is_never_high(kind, score, level):
    scored = scenes.scored()
    finding = scored.findings.filter(kind=kind, due=True, probe=False).tail(1)
    (alert,) = Alerter(AlertSettings()).push(scored.model, finding.with_columns(score=score), 0.0)
    assert (alert["rule"]["name"], alert["rarepath"]["severity"]) == (kind, level)


def test_an_alert_that_fades_while_it_goes_on_says_so_and_why():
    daily = remote_work(HOST, DESKS[:1], START + 9 * HOUR, days=8)
    detector = Detector(scenes.checkpoint().adjusted(DetectorSettings(refresh=3)), metrics=False)
    scored = list(detector.process(daily))
    flagged = [each.records["flagged"].any() for each in scored]
    assert flagged[0] and not any(flagged[-2:])
    (last,) = latest(scenes.revisions(scored))
    ours = last["rarepath"]
    assert ours["status"] == "close"
    assert ours["faded"].startswith("It goes on, but its score has fallen to 0.")
    assert ", mostly because it counts less that " in ours["faded"]
    assert last["message"].endswith(ours["faded"])


def test_an_alert_that_a_new_rule_allows_says_so_and_one_that_ends_says_nothing():
    first, second = uploads([START]), uploads([START + DAY])
    (ended,) = alerts_on(first)
    (allowed,) = alerts_on(pl.concat([first, second]), lambda rows: rows["ts"].to_numpy() > START)
    assert "faded" not in ended["rarepath"]
    assert allowed["rarepath"]["faded"] == "It goes on, but a rule or a verdict now allows it."


def test_a_beacon_shows_its_period_and_its_connections_over_time():
    beats = flows(200, ts=START + 300.0 * np.arange(200), src_ip=HOST)
    (alert,) = alerts_on(beats)
    beacon = alert["rarepath"]["activities"][0]
    assert (beacon["period"], beacon["jitter"]) == pytest.approx((300, 0), abs=0.5)
    (scored,) = Detector(scenes.checkpoint()).process(beats)
    assert sum(beacon["series"]["connections"]) == scored.records["flagged"].sum() > 100
    assert sum(beacon["series"]["bytes"]) == 700 * sum(beacon["series"]["connections"])
    assert beacon["count"] == 200
