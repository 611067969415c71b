"""The figures on recorded attacks among recorded traffic. A change must not let them fall."""

import pytest

from tests.alerts.scenes import VALIDATOR
from tests.benchmarks import fleet


@pytest.fixture(scope="module")
def day(data):
    return fleet.load(data)


@pytest.fixture(scope="module")
def hunted(day):
    return fleet.hunted(day)


@pytest.fixture(scope="module")
def clean(day):
    return fleet.detected(day)


@pytest.fixture(scope="module")
def dirty(day):
    return fleet.detected(day, dirty=True)


def intrusions(alerts):
    return [alert for alert in alerts if alert["rule"]["name"] == "intrusion"]


def test_a_hunt_puts_the_attacks_near_the_top(hunted):
    assert hunted.found >= 0.83, hunted.false_above
    assert hunted.average_precision >= 0.8, hunted.false_above


def test_detection_finds_and_names_the_attacks_with_few_false_alerts(clean):
    assert clean.found >= 0.9, clean.found_as
    assert clean.named >= 0.83, clean.found_as
    assert clean.false <= 5
    assert clean.false_high == 0


def test_infections_in_the_training_logs_are_still_found(dirty):
    assert dirty.found >= 0.83, dirty.found_as
    assert dirty.false <= 5


def test_the_dns_tunnel_of_saitama_is_found(day, clean):
    (saitama,) = (attack for attack in day.attacks if "saitama" in attack.capture)
    assert set(clean.found_as[saitama.name]) & set(saitama.kinds)


def test_the_two_hosts_of_trickbot_are_one_intrusion(day, clean):
    hosts = {attack.host for attack in day.attacks if "trickbot" in attack.capture}
    (intrusion,) = (alert for alert in intrusions(clean.alerts) if hosts & {*alert["host"]["ip"]})
    assert len(hosts) == 2
    assert hosts <= set(intrusion["host"]["ip"])


def test_every_intrusion_is_on_an_infected_host(day, hunted, clean, dirty):
    infected = {attack.host for attack in day.attacks} | day.unlisted
    for alert in intrusions([*hunted.leads, *clean.alerts, *dirty.alerts]):
        assert set(alert["host"]["ip"]) & infected, alert["message"]


@pytest.mark.xfail(
    strict=True,
    reason="A known miss: a host that logs in to ZetaSwitch's victim is named as the way in",
)
def test_no_benign_host_is_part_of_an_intrusion(day, hunted, clean, dirty):
    infected = {attack.host for attack in day.attacks} | day.unlisted
    for alert in intrusions([*hunted.leads, *clean.alerts, *dirty.alerts]):
        assert set(alert["host"]["ip"]) <= infected, alert["message"]


def test_every_alert_and_lead_follows_the_published_schema(hunted, clean, dirty):
    for alert in (*hunted.leads, *clean.alerts, *dirty.alerts):
        VALIDATOR.validate(alert)
