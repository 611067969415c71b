"""From findings to the revisions of alerts: when they open, are updated and close."""

import re
import tracemalloc
from dataclasses import replace

import polars as pl
import pytest

from pipeline.alerts import storage
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.kinds import KINDS
from pipeline.local.report import RunReport
from pipeline.records import Tally, read_files
from tests.alerts import scenes
from tests.alerts.scenes import ATTACKS, OFFICE, about, alerts_on, latest, traffic

SENTENCES = {
    "scan": r"probed 25 ports on .* hosts in .* min.*looks like a scan",
    "flood": r"made [\d,]+ connections to 198\.[\d.]+ on tcp/443 .*looks like a flood",
    "guessing": r"connections to 10\.0\.0\.\d+ on tcp/22 .*looks like SSH password guessing",
    "beacon": r"contacted 198\.[\d.]+ on tcp/443 about every (1\.\d|2|2\.\d) min .*like a beacon",
    "exfiltration": r"sent [\d.]+ GB to 198\.[\d.]+ .*looks like exfiltration",
    "order": r"in an order that is improbable",
}


@pytest.fixture
def model():
    return scenes.scored().model


@pytest.fixture
def flood():
    """A thousand rows of one finding, each of which is a report that stands for itself alone."""
    rows = scenes.scored().findings.filter(kind="burst", failed=True, probe=False).tail(1000)
    return rows.with_columns(due=True, connections=1, since="ts", score=2.0)


def apart(findings, keys, peers):
    """As many findings with nothing in common as there are distinct keys."""
    own = dict.fromkeys(("finding", "subject", "sibling"), keys.cast(pl.UInt64))
    return findings.with_columns(**own, peer=peers)


def told(alerts):
    return [(alert["rarepath"]["status"], alert["rarepath"]["count"]) for alert in alerts]


def counts(alerts):
    return {alert["rarepath"]["alert_id"]: alert["rarepath"]["count"] for alert in alerts}


@pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack.kind)
def test_each_attack_is_one_alert_that_says_what_happened(attack):
    (alert,) = about(alerts_on(traffic()), attack)
    assert alert["message"].startswith(f"{OFFICE.address(attack.host)} ")
    assert re.search(SENTENCES[attack.kind], alert["message"])
    ids = [sample["id"] for sample in alert["rarepath"]["samples"]]
    assert attack.kind in traffic().filter(pl.col("id").is_in(ids))["label"]


def test_many_sources_probing_one_host_are_one_alert():
    scan = traffic().filter(label="scan")
    probes = scan.with_columns(
        dst_port=(1 + pl.row_index() % 250).cast(pl.Int32),
        src_ip=pl.format("198.18.{}.{}", pl.row_index() // 200, pl.row_index() % 200),
        dst_ip=pl.lit("10.0.0.9"),
        src_local=False,
    )
    (alert,) = alerts_on(probes)
    assert alert["message"].startswith("10.0.0.9 was probed on 250 ports by over 256 outside")
    assert alert["network"]["direction"] == "inbound"


def test_hosts_that_arrive_in_any_order_and_restarts_give_the_same_ids_and_counts(model):
    """On Kafka only the findings of one entity keep their order."""
    findings, settings, log, alerts = scenes.scored().findings, AlertSettings(), [], []
    lags = pl.col("entity").hash(0) % len(findings)
    arriving = findings.sort(pl.int_range(pl.len()) + lags, maintain_order=True)
    for now, part in enumerate(arriving.iter_slices(500)):
        alerter = Alerter(settings)
        for stored in log:
            alerter.apply(stored)
        alerts += alerter.push(model, part, 50.0 * now) + alerter.tick(50.0 * now, part["clock"][0])
        log = [*log, alerter.changes()] if now % 5 else [alerter.dump()]
    alerts += alerter.flush(1e4)
    assert counts(alerts) == counts(scenes.revisions([scenes.scored()]))
    assert len({alert["event"]["id"] for alert in alerts}) == len(alerts)
    assert [status for status, _ in told(alerts)].count("open") == len(counts(alerts))
    assert {status for status, _ in told(latest(alerts))} == {"close"}


def test_updates_wait_longer_each_time(model, flood):
    alerter = Alerter(AlertSettings(update_every=60))
    sent = [now for now in range(0, 500, 10) if alerter.push(model, flood[now], now)]
    assert sent == [0, 60, 180, 420]
    assert told(alerter.tick(899)) == []
    assert told(alerter.tick(900)) == [("update", 50)]
    assert told(alerter.tick(3000)) == []


def test_an_alert_closes_by_event_time_and_a_late_record_reopens_it(model, flood):
    alerter, ends = Alerter(AlertSettings()), flood["clock"].max() + KINDS["burst"].quiet
    alerts = alerter.push(model, flood[1:], 0) + alerter.tick(1, ends)
    assert told(alerts) == [("open", 999)]
    alerts += alerter.tick(2, ends + 1)
    alerts += alerter.push(model, flood[0], 3) + alerter.tick(3, ends + 1)
    assert told(alerts) == [("open", 999), ("close", 999)]
    alerts += alerter.tick(62, ends + 1)
    assert told(alerts)[2:] == [("close", 1000)]
    assert len(counts(alerts)) == 1


def test_a_later_revision_is_never_created_earlier(model, flood):
    alerter = Alerter(AlertSettings())
    opened, closed = alerter.push(model, flood, 100) + alerter.flush(90)  # on another clock
    assert closed["event"]["created"] == opened["event"]["created"]


@pytest.mark.parametrize("close_after", [None, 5])
def test_an_alert_closes_on_a_quiet_stream(model, flood, close_after):
    alerter = Alerter(AlertSettings(close_after=close_after))
    silence = close_after or KINDS["burst"].quiet
    alerter.push(model, flood, 100)
    assert told(alerter.tick(99 + silence)) == []
    assert told(alerter.tick(101 + silence)) == [("close", 1000)]
    assert alerter.flush(1e6) == []


def test_openings_only(model, flood):
    alerter = Alerter(AlertSettings(openings_only=True))
    alerts = alerter.push(model, flood[:10], 0) + alerter.push(model, flood[10:20], 1000)
    alerts += alerter.tick(1e4) + alerter.push(model, flood[20:], 2e4) + alerter.flush(3e4)
    assert told(alerts) == [("open", 10)]


@pytest.mark.parametrize("resting", [False, True])
def test_memory_is_bounded_and_no_alert_is_left_open(model, flood, resting):
    alerter, alerts, sizes = Alerter(AlertSettings(max_open_alerts=5, storm_rate=100)), [], []
    for now in range(0, 60, 10):
        peers = pl.format("198.18.{}.{}", pl.lit(now), pl.row_index())
        distinct = apart(flood, pl.row_index() % 8 + 8 * now + 1, peers)
        alerts += alerter.push(model, distinct, now)
        alerts += alerter.tick(now + 9 * resting)
        sizes.append(len(alerter.dump()))
    assert sizes[-1] < 1.1 * sizes[1]
    assert sum(len(stored.runs) for stored in storage.unpack(alerter.dump())) == 5 + 5
    assert told(latest(alerts + alerter.flush(60))) == [("close", 125)] * 48


def test_silent_alerts_take_little_memory_and_lose_nothing(model, flood):
    peers = pl.format("2001:db8::{}", pl.row_index())
    many = apart(pl.concat([flood] * 10), pl.row_index() % 100 + 1, peers)
    many = many.with_columns(due=pl.row_index() < 100)
    rested, awake = (Alerter(AlertSettings(storm_rate=100)) for _ in range(2))
    awake.push(model, many, 0)
    tracemalloc.start()
    try:
        rested.push(model, many, 0)
        before, _ = tracemalloc.get_traced_memory()
        assert rested.tick(10) == []
        after, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert after < before / 3
    assert rested.dump() == awake.dump()
    assert rested.push(model, many[:50], 70) == awake.push(model, many[:50], 70) != []
    assert rested.flush(80) == awake.flush(80) != []


def test_one_alert_does_not_grow_with_its_peers(model, flood):
    alerter, sizes = Alerter(AlertSettings()), []
    for now in range(5):
        peers = pl.format("2001:db8::{}:{}", pl.lit(now), pl.row_index())
        alerter.push(model, flood.with_columns(peer=peers), now)
        sizes.append(len(alerter.dump()))
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_forgotten_alert_keeps_its_id_and_repeats_no_event_id(model, flood):
    alerter = Alerter(AlertSettings())
    alerts = alerter.push(model, flood[1:], 0) + alerter.tick(1e4) + alerter.tick(1e6)
    alerts += alerter.push(model, flood[0], 1e6)
    assert told(alerts) == [("open", 999), ("close", 999), ("open", 1)]
    assert len(counts(alerts)) == 1
    assert len({alert["event"]["id"] for alert in alerts}) == 3


def test_a_newer_format_is_refused():
    with pytest.raises(RarepathError, match="upgrade"):
        Alerter(AlertSettings()).apply(b'{"format": 99}')


@pytest.mark.parametrize("marked", [False, True])
def test_a_young_model_and_a_backlog_are_marked(model, flood, marked):
    model = replace(model, age=3600.0) if marked else model
    (alert,) = Alerter(AlertSettings()).push(model, flood, 0, backlog=marked)
    assert (alert["rarepath"]["young"], alert["rarepath"]["backlog"]) == (marked, marked)


def test_flows_with_nothing_but_a_time_and_addresses_alert(tmp_path):
    known = ("ts", "src_ip", "dst_ip", "sensor", "line", "open", "midstream")
    bare = traffic().with_columns(pl.when(False).then(pl.exclude(known)).name.keep()).head(300)
    batches = list(Detector(scenes.checkpoint()).process(bare))
    alerts, report = scenes.revisions(batches), RunReport()
    report.add(batches[0])
    report.add_alerts(alerts)
    report.write(tmp_path / "report.html", "bare")
    assert " on ip" in alerts[0]["message"]
    assert "None" not in (tmp_path / "report.html").read_text()


def test_kdd_rows_alert_and_take_feedback(data, tmp_path):
    rows = next(read_files([data / "kdd99/kddcup.data_10_percent.gz"], Tally()))
    start = train(rows[:7000].filter(label="benign"), DetectorSettings())
    (batch,) = Detector(start, frozen=True).process(rows[7000:12_000])
    flagged = batch.findings.filter(pl.col("score") >= 1)
    alerts = Alerter(AlertSettings()).push(batch.model, batch.findings, 0)
    smurf = max(alerts, key=lambda alert: alert["rarepath"]["count"])
    scenes.VALIDATOR.validate(smurf)
    assert "icmp/ecr_i" in smurf["message"]
    allowed, _ = AllowList().adding(Feedback.on(smurf, smurf["@timestamp"])).match(flagged)
    assert allowed[flagged["service"] == "ecr_i"].all()
    report = RunReport()
    report.add(batch)
    report.add_alerts(alerts)
    report.write(tmp_path / "report.html", "KDD")
    assert smurf["message"] in (tmp_path / "report.html").read_text()
