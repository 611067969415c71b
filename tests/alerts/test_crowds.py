"""One cause gives one alert, and an attack that begins meanwhile still gets its own."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import orjson
import polars as pl
import pytest

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.budget import daily_rate
from pipeline.alerts.correlation.crowds import Crowds
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.records.simulator import HOUR, Attack, Change, simulate
from tests.alerts import scenes
from tests.alerts.crowds import (
    PROBE,
    SWEEPER,
    VICTIM,
    addresses,
    forged_flood,
    merged,
    probes,
    sweep,
)
from tests.alerts.scenes import MONDAY, OFFICE, alerts_on, latest
from tests.flows import flows
from tests.marks import long
from tests.office import END, WEEK
from tests.ranking.scenes import (
    DESKS,
    FILES,
    NOON,
    by_each,
    calls,
    kinds,
    met,
    named,
    probing,
    scene,
)

WELL_KNOWN = named("wikipedia.org")
BEACON = Attack("beacon", MONDAY + 11.9 * HOUR, host=3)


@cache
def learned(hosts):
    if hosts == OFFICE.hosts:
        return scenes.checkpoint()
    return train(pl.concat(simulate(replace(OFFICE, hosts=hosts, days=7))), DetectorSettings())


@cache
def traffic(hosts=OFFICE.hosts, changes=()):
    office = replace(OFFICE, hosts=hosts, days=9 if hosts == OFFICE.hosts else 10)
    return pl.concat(simulate(office, [BEACON], changes)).filter(office.start + WEEK < END)


@cache
def usual(hosts=OFFICE.hosts):
    return alerts_on(traffic(hosts), start=learned(hosts))


def naming(alerts, *peers):
    return [alert for alert in alerts if set(peers) & set(alert["related"]["ip"])]


def assert_the_beacon_has_its_own(alerts, records):
    host, peer = records.filter(label="beacon").select("src_ip", "dst_ip").row(0)
    (alert,) = naming(alerts, peer)
    assert (alert["rule"]["name"], alert["host"]["ip"]) == ("beacon", [host])
    assert alert["rarepath"]["count"] > 100


@pytest.mark.parametrize("hosts", [20, pytest.param(50, marks=long)])
def test_a_new_server_and_a_cloud_application_are_one_alert_each(hosts):
    """Nothing is known of the application's address, so its users look like an outbreak."""
    changes = tuple(Change(k, MONDAY + 9 * HOUR, share=1 / 3) for k in ("new-server", "cloud-app"))
    records = traffic(hosts, changes)
    alerts = alerts_on(records, start=learned(hosts))
    for peer, kind in (("10.0.0.19", "change"), ("198.18.0.14", "beacon")):
        (alert,) = naming(alerts, peer)
        assert alert["rule"]["name"] == kind
        # A host that has barely used it in its first days need not count.
        uses = records.filter(dst_ip=peer)["src_ip"].value_counts()["count"]
        assert (uses >= 15).sum() <= alert["rarepath"]["crowd"]["hosts"] <= len(uses)
    assert len(alerts) <= len(usual(hosts)) + 3
    assert_the_beacon_has_its_own(alerts, records)


@pytest.mark.parametrize("hosts", [20, pytest.param(140, marks=long)])
@pytest.mark.parametrize(("change", "port"), [("proxy", 3128), ("dns-over-tls", 853)])
def test_a_move_of_all_hosts_is_at_most_one_change_for_each_address_family(hosts, change, port):
    records = traffic(hosts, (Change(change, MONDAY + 9 * HOUR),))
    alerts = alerts_on(records, start=learned(hosts))
    theirs = [alert for alert in alerts if alert["destination"].get("port") == port]
    assert kinds(theirs) in ([], ["change"], ["change"] * 2)
    if change == "proxy":  # A resolver outside that answers everybody is too ordinary to tell of.
        assert max(alert["rarepath"]["crowd"]["hosts"] for alert in theirs) >= 0.9 * hosts
    others = [alert for alert in alerts if alert not in theirs]
    assert {a["host"]["ip"][0] for a in others} <= {a["host"]["ip"][0] for a in usual(hosts)}
    assert len(alerts) <= DetectorSettings().budget * (2 if hosts == OFFICE.hosts else 3)
    assert_the_beacon_has_its_own(alerts, records)


@pytest.mark.parametrize(("hosts", "port"), [(300, 443), (4096, 22), (65_536, 443)])
def test_a_sweep_from_outside_is_one_scan_about_its_source(hosts, port):
    records = merged(traffic(), sweep(hosts, port, NOON))
    alerts = alerts_on(records)
    (alert,) = naming(alerts, SWEEPER)
    crowd = alert["rarepath"]["crowd"]
    assert (alert["rule"]["name"], alert["host"]["ip"]) == ("scan", [SWEEPER])
    assert alert["message"].startswith(f"{SWEEPER} probed tcp/{port} on ")
    assert (crowd["common"], crowd["value"]) == ("source", SWEEPER)
    # The hosts of the first hundred probes are not kept, and the sentence says "or more".
    assert crowd["hosts"] == pytest.approx(hosts - 50, abs=50 + 0.1 * hosts * (hosts > 1024))
    assert f"hosts or more in 10 min, with {hosts:,} attempts" in alert["message"]
    assert alert["rarepath"]["count"] == hosts
    assert len(alerts) == len(usual()) + 1
    assert_the_beacon_has_its_own(alerts, records)


@pytest.mark.parametrize("sources", [5000, pytest.param(100_000, marks=long)])
@pytest.mark.parametrize("network", [10, 45], ids=["inside", "outside"])
def test_a_flood_from_forged_sources_is_one_alert(sources, network):
    records = merged(traffic(), forged_flood(sources, NOON, network))
    alerts = alerts_on(records)
    (alert,) = [each for each in naming(alerts, VICTIM) if each["rarepath"]["count"] > 10]
    assert alert["rule"]["name"] == "burst"
    assert "this looks like a flood" in alert["message"]
    assert alert["rarepath"]["count"] > sources - 200  # The first ones are no finding yet.
    assert len(alerts) == len(usual()) + 1
    assert_the_beacon_has_its_own(alerts, records)


def calling(hosts, **columns):
    """Each of these workstations calls one outside address every minute, and starts later."""
    return merged(
        *(
            flows(
                60, ts=NOON + 4000 * n + 60.0 * pl.int_range(60, eager=True), src_ip=ip, **columns
            )
            for n, ip in enumerate(map(OFFICE.address, hosts))
        )
    )


def test_two_hosts_with_one_peer_share_the_alert_of_the_first():
    (alone,), (both,) = alerts_on(calling([5])), alerts_on(calling([5, 2]))
    assert both["rarepath"]["alert_id"] == alone["rarepath"]["alert_id"]
    assert both["rule"]["name"] == "beacon"
    assert both["host"]["ip"] == [OFFICE.address(5), OFFICE.address(2)]
    assert f"The first was {OFFICE.address(5)}" in both["message"]


def followed(records):
    """The revisions before the input ends, with ten minutes on the wall clock for each batch."""
    detector, alerter = Detector(scenes.checkpoint(), frozen=True), Alerter(AlertSettings())
    batches = (scored for part in records.iter_slices(100) for scored in detector.process(part))
    return [a for n, scored in enumerate(batches) for a in alerter.follow(scored, 600.0 * n)]


def test_the_first_host_is_the_one_that_began_first_and_not_the_one_that_was_flagged_first():
    slow, quick = calls(100, every=1800), calls(300, 120, NOON + HOUR, src_ip=DESKS[1])
    (alert,) = scene(slow, quick).alerts()
    assert f"The first was {DESKS[0]}, at 2026-01-12T12:00Z." in alert["message"]


def test_a_rollout_does_not_take_in_an_implant_on_one_of_its_hosts():
    rollout = by_each(DESKS[:8], calls, count=400, **WELL_KNOWN)
    implant = calls(at=NOON + 12 * HOUR, dst_ip="192.0.2.8", dst_bytes=300)
    assert kinds(scene(rollout, implant).alerts()) == ["beacon", "change"]


def going_on(hosts, hours, **columns):
    times = NOON + 120.0 * pl.int_range(30 * hours, eager=True)
    each = (flows(len(times), ts=times + n, src_ip=OFFICE.address(n), **columns) for n in hosts)
    return merged(*each)


def test_a_change_closes_though_it_goes_on_and_a_hostile_crowd_stays_open():
    (change,) = latest(followed(going_on(range(6), hours=16, **WELL_KNOWN)))
    assert (change["rule"]["name"], change["rarepath"]["status"]) == ("change", "close")
    (theft,) = latest(
        followed(going_on(range(6), hours=8, src_bytes=40_000_000, src_packets=30_000))
    )
    assert (theft["rule"]["name"], theft["rarepath"]["status"]) == ("upload", "update")
    assert theft["rarepath"]["crowd"]["hosts"] == 6


@pytest.mark.parametrize("host", [0, 9], ids=["its first host", "another"])
def test_a_change_does_not_hide_an_upload_to_its_peer(host):
    theft = flows(
        1,
        ts=NOON + 12.01 * HOUR,
        src_ip=OFFICE.address(host),
        src_bytes=20 * 10**9,
        src_packets=1_500_000,
        **WELL_KNOWN,
    )
    alerts = alerts_on(merged(going_on(range(6), hours=12, **WELL_KNOWN), theft))
    assert kinds(alerts) == ["change", "upload"]


def test_hosts_that_scan_for_one_port_are_one_outbreak():
    scans = [
        probes(200, NOON + 300 * n, 1200, src_ip=OFFICE.address(n), dst_port=445).with_columns(
            dst_ip=addresses(10, 200, second_byte=64 + n)
        )
        for n in range(4)
    ]
    (alert,) = latest(followed(merged(*scans)))
    assert (alert["rule"]["name"], alert["rarepath"]["crowd"]["hosts"]) == ("scan", 4)
    assert alert["rarepath"]["crowd"]["value"] == "tcp/445"


def uploads(count, start, sent):
    """Each from a host of its own, to a peer of its own."""
    ends = {"src_ip": addresses(10, count), "dst_ip": addresses(45, count)}
    return flows(count, ts=start + pl.int_range(count, eager=True), **ends).with_columns(
        src_bytes=pl.lit(sent, flows(1)["src_bytes"].dtype),
        src_packets=pl.lit(sent // 1400, flows(1)["src_packets"].dtype),
    )


def test_a_storm_is_folded_into_one_summary_and_a_stronger_alert_gets_through():
    strong = uploads(1, NOON + 900, 50_000_000_000).with_columns(
        src_ip=pl.lit(OFFICE.address(1)), dst_ip=pl.lit("192.0.2.7")
    )
    alerts = alerts_on(merged(uploads(500, NOON, 90_000_000), strong))
    rate = AlertSettings().storm_rate
    (summary,) = [alert for alert in alerts if "crowd" in alert["rarepath"]]
    assert kinds(alerts) == ["upload"] * (rate + 2)
    assert summary["rarepath"]["crowd"]["common"] == "kind"
    assert summary["rarepath"]["crowd"]["hosts"] == summary["rarepath"]["count"] == 500 - rate
    assert naming(alerts, "192.0.2.7")[0]["rarepath"]["severity"] == "high"
    with pytest.raises(RarepathError, match="only be acknowledged"):
        Feedback.on(summary, datetime.now(UTC))


@pytest.mark.parametrize("cause", ["sweep", "change", "pair"])
def test_feedback_on_a_crowd_excuses_all_of_it_and_nothing_else(cause):
    records, other = {
        "sweep": (sweep(300, 22, NOON), {"src_ip": "203.0.113.10"}),
        "change": (going_on(range(6), hours=3), {"dst_ip": "192.0.2.8"}),
        "pair": (calling([5, 2]), {"dst_ip": "192.0.2.8"}),
    }[cause]
    (alert,) = alerts_on(records)
    excuses = AllowList().adding(Feedback.on(alert, datetime.now(UTC)))

    def allow(records):
        return excuses.match(records).allowed

    assert alerts_on(records, allow) == []
    assert (
        len(alerts_on(records.with_columns(**{n: pl.lit(v) for n, v in other.items()}), allow)) == 1
    )


@pytest.mark.parametrize(
    ("peer", "kind"),
    [(WELL_KNOWN, "change"), ({"dst_ip": "10.0.5.6"}, "change"), ({}, "beacon")],
    ids=["well known", "inside", "unknown"],
)
def test_a_crowd_is_judged_by_whom_it_polls(peer, kind):
    (alert,) = scene(by_each(DESKS[:12], calls, count=400, **peer)).alerts()
    assert (alert["rule"]["name"], alert["rarepath"]["crowd"]["hosts"]) == (kind, 12)
    assert (alert["rarepath"]["severity"] == "high") == ("threat" in alert) == (kind != "change")


@pytest.mark.parametrize("ignored", ["scan", "fan_out"])
def test_a_sweep_can_be_ignored_like_any_scan(ignored):
    assert scene(sweep(300, 443, NOON)).alerts(ignored) == []


@pytest.mark.parametrize("ignored", ["burst", "pace"])
def test_a_forged_flood_can_be_ignored_like_any_flood(ignored):
    assert "burst" not in kinds(scene(forged_flood(5000, NOON)).alerts(ignored))


def test_probes_from_outside_that_are_far_apart_are_no_sweep():
    assert (
        scene(sweep(300, 443, NOON).with_columns(ts=NOON + HOUR * pl.int_range(300))).alerts() == []
    )


@pytest.mark.parametrize("failing", ["the uplink", "the file server"])
def test_failures_that_begin_together_are_one_outage_and_no_scans(failing):
    records = traffic().filter(pl.col("label") != "beacon")
    outward = (
        ~pl.col("dst_local") & pl.col("src_local") & ~pl.col("dst_ip").str.contains("^(2[23]|ff)")
    )
    broken = outward if failing == "the uplink" else pl.col("dst_ip") == FILES
    down = (broken & pl.col("ts").is_between(NOON - 2 * HOUR, NOON)).fill_null(False)
    failed = records.filter(down).with_columns(
        pl.lit(value, records.schema[name]).alias(name) for name, value in PROBE.items()
    )
    retries = (
        failed.with_columns(
            pl.col("ts") + 20 * n, pl.col("src_port") - n, id=pl.lit(None, pl.String)
        )
        for n in range(3)
    )
    alerts = alerts_on(merged(records.filter(~down), *retries))
    assert kinds(alerts) == sorted([*kinds(alerts_on(records)), "outage"])
    (outage,) = (alert for alert in alerts if alert["rule"]["name"] == "outage")
    assert outage["rarepath"]["crowd"]["hosts"] >= 10
    assert outage["rarepath"]["severity"] != "high"


def test_one_host_that_is_cut_off_is_neither_an_outage_nor_a_scan():
    sites = addresses(45, 200)
    assert not {"outage", "scan"} & {
        *kinds(scene(probing(dst_ip=sites), known=met(200, server=sites)).alerts())
    }


def test_a_peer_to_peer_program_is_called_that_and_is_no_attack():
    rng = np.random.default_rng(0)
    ends = {"dst_ip": addresses(45, 6000), "dst_port": rng.integers(20_000, 60_000, 6000)}
    ends["ts"] = NOON + np.cumsum(rng.lognormal(-1, 2, 6000))
    sizes = {name: rng.lognormal(7, 1.5, 6000).astype(int) for name in ("src_bytes", "dst_bytes")}
    tries, answers = probing(6000, **ends), calls(6000, **ends, **sizes)
    swapping = pl.int_range(6000) % 4 == 0
    (alert,) = scene(tries.filter(~swapping), answers.filter(swapping)).alerts()
    assert "this looks like a peer-to-peer program" in alert["message"]
    assert "threat" not in alert
    (scan,) = scene(tries).alerts()
    assert "this looks like a scan" in scan["message"]
    assert scan["rarepath"]["score"] > alert["rarepath"]["score"]


def test_alerts_a_day_are_not_scaled_up_from_a_short_run():
    assert daily_rate(3, hours=1, budget=10) == "within the budget of 10 a day"
    assert daily_rate(25, hours=48, budget=10) == "or 12 a day, over the budget of 10 a day"


def test_a_finding_that_waits_for_its_crowd_is_released_unchanged_also_after_a_restart():
    finding = {"kind": "beacon", "subject": 2**63 + 1, "subject_newness": 1.0, "clock": 0.1}
    finding |= {"host": "10.0.0.5", "terms": {"rhythm": 1.5}, "domain": None}
    crowds, restarted = Crowds(), Crowds()
    crowd = crowds.count(finding, has_alert=False)
    stored = orjson.loads(orjson.dumps(crowds.memory.dump()))
    assert stored[0][1]["10.0.0.5"]["finding"] == finding
    restarted.memory.apply(stored)
    assert crowds.release(crowd) == restarted.release(crowd) == [finding]
