"""A model of release 0.1.0, which knew no relations, goes on under today's detector."""

from collections import Counter
from datetime import datetime

import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.alerts.scenes import latest, revisions
from tests.detector.saved import SAMPLES
from tests.office import END

# It was saved at noon on the first day, among three workstations. Seventeen more join it here.
OFFICE = Office(hosts=20, days=5, seed=1, noise=False)
SCAN, CAMPAIGN = Attack("scan", 15 * HOUR, host=1), Attack("campaign", 3 * DAY + 9 * HOUR, host=2)


@pytest.fixture(scope="module")
def run():
    detector = Detector(load_checkpoint(SAMPLES / "1.model"))
    records = pl.concat(simulate(OFFICE, [SCAN, CAMPAIGN]))
    scored = list(detector.process(records.filter(OFFICE.start + 13 * HOUR < END)))
    return scored, latest(revisions(scored))


def day(alert):
    return int((datetime.fromisoformat(alert["event"]["start"]).timestamp() - OFFICE.start) // DAY)


def about(alerts, attack):
    entity = f"{OFFICE.address(attack.host)} out"
    own = (a for a in alerts if a["rarepath"]["entity"] == entity and day(a) == attack.at // DAY)
    return {alert["rule"]["name"] for alert in own}


def test_it_keeps_detecting_while_it_gathers_relations_and_then_finds_quiet_attacks(run):
    scored, alerts = run
    assert not scored[0].model.knows_relations
    assert "scan" in about(alerts, SCAN)
    assert scored[-1].model.knows_relations
    assert {"beacon", "lateral"} <= about(alerts, CAMPAIGN)


def test_first_contacts_raise_no_storm(run):
    scored, alerts = run
    assert len(scored[-1].model.relations.table) > 3000
    of_relations = {"new_peer", "lateral", "scan", "beacon", "long_connection", "change"}
    days = Counter(day(alert) for alert in alerts if alert["rule"]["name"] in of_relations)
    assert days[0] == 1  # the scan
    assert days[1] + days[2] + days[4] <= 3
