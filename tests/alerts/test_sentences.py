"""What an alert's message must not claim."""

from tests.alerts.scenes import ATTACKS, MONDAY, OFFICE, about, alerts_on, traffic
from tests.flows import flows


def test_a_crowd_is_not_told_that_no_other_host_knows_its_peer():
    noon, hosts = OFFICE.start + MONDAY + 43_200, ["10.0.1.1", "10.0.1.2", "10.0.1.3"]
    uploads = flows(3, ts=[noon, noon + 9, noon + 99], src_ip=hosts, src_bytes=500_000_000)
    (alone,), (together,) = alerts_on(uploads[:1]), alerts_on(uploads)
    assert "no other host" in alone["message"]
    assert together["message"].startswith("3 hosts sent")
    assert "other host" not in together["message"]


def test_guessing_at_a_login_is_not_also_movement_through_it():
    (attack,) = (attack for attack in ATTACKS if attack.kind == "guessing")
    (alert,) = about(alerts_on(traffic()), attack)
    assert "lateral" in [activity["kind"] for activity in alert["rarepath"]["activities"]]
    assert "lateral" not in alert["message"]
    assert alert["threat"]["technique"]["id"] == ["T1110"]
