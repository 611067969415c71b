"""The alerts that were open when an earlier release stopped."""

import gzip
import io
from functools import cache

import numpy as np
import orjson
import polars as pl
import pytest

from pipeline.alerts import storage
from pipeline.alerts.migrations.finding_keys import finding_keys
from pipeline.alerts.migrations.format_2 import LEADING_TERMS
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint
from pipeline.records.simulator import DAY, HOUR, NEW_APP, Attack, truth
from tests.alerts import scenes
from tests.alerts.saved import ATTACKS, SAMPLES, traffic
from tests.alerts.scenes import MONDAY, VALIDATOR, latest

FORMATS = range(2, storage.FORMAT + 1)
CORRELATED = (
    Attack("campaign", MONDAY + 9 * HOUR, host=7),
    *(Attack(NEW_APP, MONDAY + (HOUR if host < 16 else DAY), host) for host in range(10, 18)),
)


def stored_runs(dump):
    """As their release wrote them."""
    lines = [dump] if dump.startswith(b"{") else gzip.open(io.BytesIO(dump))  # noqa: SIM115
    return [run for line in lines for run in orjson.loads(line).get("runs", ())]


def records_of(run):
    return sum(activity["records"] for activity in run["activities"].values())


def resumed(dump):
    """A grouper that has read the dump, stored it in today's format, and read that."""
    first, second = (Alerter(AlertSettings()) for _ in range(2))
    first.apply(dump)
    second.apply(first.dump())
    return second


@cache
def dump_of(format):
    if format == 1:  # release 0.1.0, after one of each simulated attack
        return gzip.decompress((SAMPLES / "1.json.gz").read_bytes())
    return load_checkpoint(SAMPLES / f"{format}.model").position.alerts


@pytest.mark.parametrize("format", [1, *FORMATS])
def test_open_alerts_close_by_themselves_with_their_ids_and_counts(format):
    runs = {run["id"]: run for run in stored_runs(dump_of(format)) if not run["closed"]}
    alerts = resumed(dump_of(format)).tick(now=10 * DAY)
    for alert in alerts:
        VALIDATOR.validate(alert)
    closed = {a["rarepath"]["alert_id"]: a["rarepath"] for a in alerts}
    assert {id: (a["status"], a["revision"], a["count"]) for id, a in closed.items()} == {
        id: ("close", run["revisions"] + 1, records_of(run)) for id, run in runs.items()
    }
    said = " ".join(alert["message"] for alert in alerts)
    for verdict in ("a scan", "a flood", "SSH password guessing", "a beacon", "exfiltration"):
        assert f"looks like {verdict}" in said


@pytest.mark.parametrize("format", FORMATS)
def test_each_attack_that_goes_on_keeps_its_alert(format):
    checkpoint, (_, before, after) = load_checkpoint(SAMPLES / f"{format}.model"), traffic()
    alerter, runs = resumed(dump_of(format)), {r["id"]: r for r in stored_runs(dump_of(format))}
    alerts = [a for part in Detector(checkpoint).process(after) for a in alerter.follow(part, 0.0)]
    alerts = latest(alerts + alerter.flush(0.0))
    for alert in alerts:
        VALIDATOR.validate(alert)

    for attack in ATTACKS:
        ids = set(pl.concat([before, after]).filter(label=attack.kind)["id"])
        (own,) = (
            alert["rarepath"]
            for alert in alerts
            if alert["rule"]["name"] != "intrusion"
            and not ids.isdisjoint(sample["id"] for sample in alert["rarepath"]["samples"])
        )
        assert own["count"] > records_of(runs[own["alert_id"]]), attack


def test_a_chain_and_a_crowd_that_began_before_the_upgrade_keep_their_alerts():
    """The sample is the dump of release 0.2.0 from within the second of three hops."""
    dump, scored = (SAMPLES / "2-correlated.gz").read_bytes(), scenes.scored(CORRELATED)
    flows = scenes.traffic(CORRELATED)
    cut = flows.filter(label="lateral")["ts"][3]
    alerter, runs = resumed(dump), {run["id"]: run for run in stored_runs(dump)}
    alerts = alerter.push(scored.model, scored.findings.filter(pl.col("clock") > cut), 0.0)
    alerts = [a for a in latest(alerts + alerter.flush(0.0)) if "merged_into" not in a["rarepath"]]
    for alert in alerts:
        VALIDATOR.validate(alert)

    (path,) = (s.hosts for s in truth(scenes.OFFICE, CORRELATED[0]) if s.name == "lateral")
    (chain,) = (alert for alert in alerts if "chain" in alert["rarepath"])
    assert chain["host"]["ip"] == list(path) and chain["rarepath"]["alert_id"] in runs
    (crowd,) = (a["rarepath"] for a in alerts if a["rarepath"].get("crowd", {}).get("hosts") == 8)
    assert len(runs[crowd["alert_id"]]["members"]["keys"]) == 6


def test_an_old_record_is_filed_under_the_keys_that_its_finding_has_today():
    others = [Attack(kind, MONDAY + DAY, 9) for kind in ("campaign", "spraying", "long-connection")]
    findings = scenes.scored((*scenes.ATTACKS, *others)).findings
    findings = findings.filter(
        pl.col("kind").is_in(LEADING_TERMS), ~pl.col("probe"), pl.col("score") >= 1
    )
    assert findings["kind"].n_unique() >= 6
    keys = finding_keys(findings)
    by_sibling = (findings["kind"] == "order").to_numpy()  # its finding has no peer today
    np.testing.assert_array_equal(keys["sibling"], findings["sibling"])
    np.testing.assert_array_equal(
        keys["finding"][~by_sibling], findings["finding"].filter(~by_sibling)
    )


def test_of_two_alerts_with_one_key_the_later_one_takes_what_follows():
    (scan, *_) = (run for run in stored_runs(dump_of(2)) if "scan" in run["activities"])
    earlier = orjson.loads(orjson.dumps(scan)) | {"id": "f" * 16, "closed": True}
    for activity in earlier["activities"].values():
        activity["end"] -= DAY
    lines = (orjson.dumps({"format": 2, "runs": [run]}) + b"\n" for run in (scan, earlier))
    documents = storage.unpack(b"".join(map(gzip.compress, lines)))
    routes = dict(entry for stored in documents for entry in stored.memories["keys"])
    del routes[int(earlier["id"], 16)]
    assert {alert for alert, _ in routes.values()} == {int(scan["id"], 16)}
