"""What an alert's message must not claim."""

from tests.ranking.scenes import (
    DESKS,
    STRANGER,
    by_each,
    calls,
    guesses,
    met,
    named,
    probing,
    scene,
    upload,
)
from tests.relations.contacts import hosts


def test_the_deciding_circumstances_are_told_both_ways():
    (alert,) = scene(upload(10**11, **named("wikipedia.org"))).alerts()
    assert "It stands out because " in alert["message"]
    assert "the peer is new to this host" in alert["message"]
    assert alert["message"].endswith("It counts for less because the peer is well known.")


def test_a_peer_that_others_use_is_not_called_unknown_to_all():
    (alone,), (shared,) = (scene(upload(), known=k).alerts() for k in ((), met(client=DESKS[1])))
    assert "no host had talked to the peer" in alone["message"]
    assert "no host had talked to the peer" not in shared["message"]


def test_a_crowd_is_not_told_that_no_other_host_knows_its_peer():
    (alert,) = scene(by_each(DESKS[:3], upload)).alerts()
    assert alert["message"].startswith("3 hosts sent")
    assert "other host" not in alert["message"]


def test_hosts_that_scan_many_addresses_are_not_said_to_share_one_peer():
    (alert,) = scene(by_each(DESKS[:6], probing, count=250, dst_port=23)).alerts()
    assert alert["message"].startswith("6 hosts probed tcp/23")
    assert "one unknown peer" not in alert["message"]


def test_several_hosts_take_a_plural_verb():
    polls = (
        calls(864, src_ip=STRANGER, dst_ip=host, dst_port=7000, dst_bytes=0)
        for host in hosts(3, "10.0.5")
    )
    (alert,) = scene(*polls, confirmed=lambda rows: rows["ts"].to_numpy() > 0).alerts()
    assert alert["message"].startswith(f"3 hosts were contacted by {STRANGER}")


def test_guessing_at_a_login_is_not_also_movement_through_it():
    (alert,) = scene(guesses(dst_ip=DESKS[1])).alerts()
    assert "lateral" in [activity["kind"] for activity in alert["rarepath"]["activities"]]
    assert "lateral" not in alert["message"]
    assert alert["threat"]["technique"]["id"] == ["T1110"]
