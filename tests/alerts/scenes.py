"""A simulated office, learned once, and the alerts that attacks on it give."""

import json
from dataclasses import replace
from datetime import datetime
from functools import cache
from importlib.resources import files

import jsonschema
import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate, spread
from tests.office import later_weeks

OFFICE = Office(hosts=20, days=9, seed=3)
MONDAY = 7 * DAY
ATTACKS = tuple(spread(OFFICE, MONDAY, OFFICE.days * DAY))
TWO_SCANS = (Attack("scan", MONDAY + 10 * HOUR, host=1), Attack("scan", MONDAY + 14 * HOUR, host=2))
LATER_SCANS = tuple(Attack("scan", scan.at + DAY, scan.host) for scan in TWO_SCANS)
SCHEMA = json.loads(files("pipeline.alerts").joinpath("alert.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA, format_checker=jsonschema.FormatChecker())
HOSTILE = "<script>x()</script><img src=x>[red]=1+1\x1b[2J\x9b\u202e"


@cache
def checkpoint(days=7):
    return train(pl.concat(simulate(replace(OFFICE, days=days))), DetectorSettings())


@cache
def traffic(attacks=ATTACKS):
    return pl.concat(later_weeks(OFFICE, attacks))


@cache
def scored(attacks=ATTACKS):
    (batch,) = Detector(checkpoint(), frozen=True).process(traffic(attacks))
    return batch


def revisions(batches):
    alerter = Alerter(AlertSettings())
    alerts = [alert for batch in batches for alert in alerter.follow(batch, 0.0)]
    alerts += alerter.flush(0.0)
    for alert in alerts:
        VALIDATOR.validate(alert)
    return alerts


def latest(alerts):
    return list({alert["rarepath"]["alert_id"]: alert for alert in alerts}.values())


def alerts_on(records, allow=None, start=None):
    return latest(revisions(Detector(start or checkpoint(), allow=allow).process(records)))


def about(alerts, attack):
    """The alerts on the attacker alone that overlap the attack."""
    begin = OFFICE.start + attack.at
    return [
        alert
        for alert in alerts
        if alert["rarepath"]["entity"] == f"{OFFICE.address(attack.host)} out"
        and "crowd" not in alert["rarepath"]
        and _seconds(alert["event"]["start"]) <= begin + attack.seconds
        and _seconds(alert["event"]["end"]) >= begin
    ]


def on_disk(folder, records):
    """Return the paths of a log of `records`, and of the model."""
    log, model = folder / "conn.log", folder / "office.model"
    log.write_text("".join(conn_log([records])), encoding="utf-8")
    save_checkpoint(checkpoint(), model)
    return log, model


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def standing(alerts):
    """What neither batch cuts nor the order of arrival may change, of the alerts not absorbed."""
    return {
        ours["alert_id"]: {
            "message": alert["message"],
            "hosts": alert["host"]["ip"],
            **{
                name: ours.get(name) for name in ("alert_id", "count", "severity", "chain", "crowd")
            },
        }
        for alert in latest(alerts)
        if "merged_into" not in (ours := alert["rarepath"])
    }
