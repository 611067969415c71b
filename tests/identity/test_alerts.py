"""What following devices and rented names changes in the alerts, from the command line."""

import json
import random

import pytest

from tests.cli.commands import call
from tests.identity import office as o
from tests.identity.office import ADMIN, DAY, HOUR, LAPTOP, MONDAY, PC, SERVER, STRANGER, about

OURS, THEIRS = "office-my.sharepoint.com", "elsewhere-my.sharepoint.com"


def visit(time, host, name, address, **sizes):
    return [o.lookup(time - 0.1, host, name, address), o.flow(time, host, address, 443, **sizes)]


@pytest.fixture(scope="module")
def weeks():
    """Everybody also works in the office's tenant of SharePoint."""
    records, chance = o.usual_records(), random.Random(2)
    for day in (0, 1, 2, 3, 4, 7, 8):
        for host in map(o.OFFICE.address, [*range(o.OFFICE.hosts)] * 4):
            time = o.OFFICE.start + day * DAY + chance.uniform(9, 17) * HOUR
            sizes = {"sent": chance.randrange(900, 90_000), "received": chance.randrange(10**6)}
            records += visit(time, host, OURS, "192.0.2.10", **sizes)
    return o.before_and_after(records)


@pytest.fixture(scope="module")
def model(weeks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    call("train", o.write(folder / "past.json", weeks[0]), "--model", folder / "model")
    return folder / "model"


@pytest.fixture
def detect(model, tmp_path):
    def run(records, *options):
        """The last revision of each alert. All revisions go to alerts.json."""
        done = call("detect", o.write(tmp_path / "log.json", records), "--model", model, *options)
        (tmp_path / "alerts.json").write_text(done.stdout)
        revisions = map(json.loads, done.stdout.splitlines())
        return [*{alert["rarepath"]["alert_id"]: alert for alert in revisions}.values()]

    return run


def excused(alert, folder):
    """The options of a run for which this alert is benign."""
    options = ("--allow-list", folder / "allowed.json")
    id = alert["rarepath"]["alert_id"]
    call("feedback", id, "--benign", "--alerts", folder / "alerts.json", *options)
    return options


def test_a_roaming_laptops_beacon_is_one_alert_and_its_verdict_follows_it(weeks, detect, tmp_path):
    records = o.roaming(weeks[1] + o.hourly_beacon(LAPTOP))
    [alert] = about(detect(records), "beacon", STRANGER)
    assert (alert["host"]["id"], alert["host"]["name"]) == ([LAPTOP], "pc-5")
    assert len(alert["host"]["ip"]) > 1
    elsewhere = o.moved(
        weeks[1] + o.hourly_beacon(LAPTOP), LAPTOP, lambda day: f"10.0.1.{200 + day}"
    )
    options = excused(alert, tmp_path)
    assert not about(detect(elsewhere, *options), "beacon", STRANGER)
    heir = o.moved(o.roaming(weeks[1]) + o.hourly_beacon(PC), PC, lambda day: LAPTOP)
    [alert] = about(detect(heir, *options), "beacon", STRANGER)
    assert alert["host"]["id"] == [PC]


def test_the_heir_of_the_administrators_address_does_not_inherit_ssh(weeks, detect):
    session = o.flow(MONDAY + DAY + 11 * HOUR, PC, SERVER, 22, 9000, 40_000, 300)
    records = o.moved([*weeks[1], session], ADMIN, lambda day: "10.0.1.99")
    alerts = about(detect(o.moved(records, PC, lambda day: ADMIN)), "lateral", SERVER)
    assert [(alert["host"]["id"], alert["host"]["ip"]) for alert in alerts] == [([PC], [ADMIN])]


def test_a_theft_and_a_hop_from_privacy_addresses_are_the_laptops(weeks, detect):
    def from_laptop(hour, server, port, sent, server_mac):
        macs = {"src_mac": o.mac_of(LAPTOP), "dst_mac": server_mac}
        return o.flow(MONDAY + hour * HOUR, f"fd00::a{hour}", server, port, sent, 9000, 60, **macs)

    theft = from_laptop(34, "2001:db8::66", 443, 20_000_000, o.ROUTER)
    hop = from_laptop(58, "fd00::b1", 445, 400_000, o.mac_of(PC))
    alerts = detect([*weeks[1], theft, hop])
    for kind, peer in (("upload", "2001:db8::66"), ("lateral", "fd00::b1")):
        assert [alert["host"]["id"] for alert in about(alerts, kind, peer)] == [[LAPTOP]]


def test_a_laptop_that_only_moves_adds_no_alert(weeks, detect):
    def kinds(records):
        return sorted((alert["rule"]["name"], alert["host"]["id"]) for alert in detect(records))

    assert kinds(o.roaming(weeks[1])) == kinds(weeks[1])


@pytest.mark.parametrize("name", [THEIRS, "vm7.westeurope.cloudapp.azure.com"])
def test_a_beacon_to_a_rented_name_is_found(weeks, detect, name):
    times = (MONDAY + DAY + 300 * n + n % 7 for n in range(200))
    calls = [record for time in times for record in visit(time, PC, name, "192.0.2.50")]
    assert [a["host"]["id"] for a in about(detect(weeks[1] + calls), "beacon", name)] == [[PC]]


def test_a_benign_upload_to_one_tenant_excuses_no_other(weeks, detect, tmp_path):
    def upload(name):
        return weeks[1] + visit(MONDAY + 34 * HOUR, PC, name, "192.0.2.50", sent=10**9, seconds=900)

    [alert] = about(detect(upload("partner.sharepoint.com")), "upload", "partner.sharepoint.com")
    assert about(detect(upload(THEIRS), *excused(alert, tmp_path)), "upload", THEIRS)
