"""The models of earlier releases go on under today's detector. That of 0.1.0 knew no relations."""

from collections import Counter
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.alerts.scenes import latest, revisions
from tests.detector.saved import SAMPLES
from tests.flows import flows
from tests.office import END

# It was saved at noon on the first day, among three workstations. Seventeen more join it here.
OFFICE = Office(hosts=20, days=5, seed=1, noise=False)
SCAN, CAMPAIGN = Attack("scan", 15 * HOUR, host=1), Attack("campaign", 3 * DAY + 9 * HOUR, host=2)
FILE_SERVER = "10.0.0.12"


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


def copies(days, size, port=445):
    """A nightly copy from the file server, by a host that used that server in the training logs."""
    times = Office().start + np.array(days) * DAY + 2 * HOUR
    ends = {"src_ip": Office().address(0), "dst_ip": FILE_SERVER, "dst_port": port}
    return flows(len(times), ts=times, duration=600.0, src_bytes=1000, dst_bytes=size, **ends)


def collections(*added):
    """The days on which these raise a collection finding, under the model of release 0.2.0."""
    office = pl.concat(simulate(Office(3, 14)))
    records = pl.concat([office, *added], how="diagonal_relaxed").sort(END)
    detector = Detector(load_checkpoint(SAMPLES / "2.model"))
    scored = list(detector.process(records.filter(Office().start + 2 * DAY < END)))
    assert scored[0].model.relations.unsettled and not scored[-1].model.relations.unsettled
    rows = pl.concat(part.records for part in scored).filter("flagged", cause="collection")
    return sorted({int((time - Office().start) // DAY) for time in rows["ts"]})


def test_a_routine_that_0_2_did_not_measure_is_learned_without_an_alert():
    assert collections(copies(range(3, 14), 4 * 10**9)) == []


def test_the_same_amount_alerts_once_the_levels_have_settled():
    assert collections(copies([13], 4 * 10**9)) == [13]


@pytest.mark.parametrize("port", [445, 2049], ids=["the usual port", "another port"])
def test_a_flagrant_theft_alerts_while_they_settle_and_earns_no_pardon(port):
    found = collections(copies([3, 13], 100 * 10**9, port))
    assert (found[0], found[-1]) == (3, 13)
