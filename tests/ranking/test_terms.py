"""Every term decides something: for each there is a scene whose outcome flips without it.

No case states a score, so a weight may change without breaking one.
"""

from typing import NamedTuple

import pytest

from pipeline.identity.zones import Zone
from pipeline.ranking.weights import STATES, TERMS
from pipeline.records.simulator import DAY, HOUR
from tests.alerts.crowds import PROBE
from tests.ranking.scenes import (
    COLLEAGUE,
    DESKS,
    DEVICE,
    GB,
    HOST,
    INSIDE,
    INSIDER,
    MB,
    NOON,
    STRANGER,
    Scene,
    asking,
    by_each,
    calls,
    download,
    everything,
    flood,
    generated,
    guesses,
    hop,
    kinds,
    listing,
    met,
    named,
    probing,
    scene,
    session,
    shell,
    tunnel,
    upload,
)
from tests.relations.contacts import hosts


class Alerts(NamedTuple):
    """The scene gives an alert of this kind, and none without the term."""

    kind: str
    scene: Scene


class Outranks(NamedTuple):
    """The first finding outranks the second, and without the term the second does.

    The second does a little more of the behaviour, and they differ in one circumstance.
    """

    kind: str
    first: Scene
    second: Scene


def zone(name, network, **marks):
    return Zone(name=name, networks=(network,), **marks)


MORE = 1.1 * GB
USUAL_SITES = hosts(40, "198.51.101")
WEB_PAGES = calls(
    50, every=1.0, dst_ip=hosts(50, "198.51.102"), domain=[f"s{n}.example" for n in range(50)]
)
A_SERVER = met(12, client=DESKS[4:16], server=INSIDER, port=80, **INSIDE)
DATAGRAMS = {"proto": "udp", "src_bytes": 48, "dst_bytes": 48, "src_packets": 1, "dst_packets": 1}
BOTH_PORTS = [met(20, client=DESKS, server="192.0.2.99", proto="udp", port=n) for n in (123, 124)]
OFFICE_ZONES = zone("desks", "10.0.1.0/24"), zone("plant", "10.0.5.0/24")


def half_a_day_old(**columns):
    """A relation inside that has lost a twentieth of its newness."""
    return met(at=NOON - DAY / 2, **INSIDE | columns)


CASES = {
    "rhythm": Alerts("beacon", scene(calls())),
    "persistence": Outranks("beacon", scene(calls(100, every=1200)), scene(calls(120, every=120))),
    "volume": Alerts("upload", scene(upload())),
    "transfer": Alerts("collection", scene(download())),
    "long_lived": Alerts("long_connection", scene(shell())),
    "dns_tunnel": Alerts("dns_tunnel", scene(tunnel())),
    "unresolved": Alerts("generated_domains", scene(generated())),
    "fan_out": Alerts("scan", scene(probing(net="10.0.9"))),
    "spread": Alerts("scan", scene(calls(40, every=60, dst_ip=hosts(40, "10.0.9"), dst_port=80))),
    "pace": Alerts("burst", scene(flood(**PROBE))),
    "logins": Alerts("burst", scene(guesses())),
    "hop": Alerts("lateral", scene(hop())),
    "role": Alerts("new_peer", scene(calls(1, src_ip=INSIDER), known=A_SERVER)),
    "session": Alerts("new_service", scene(session(GB))),
    "lost": Alerts(
        "outage",
        scene(
            by_each(DESKS, probing, count=40, dst_ip=USUAL_SITES),
            known=[met(40, client=desk, server=USUAL_SITES) for desk in DESKS],
        ),
    ),
    "listed": Alerts("indicator", scene(calls(1), indicators=listing(STRANGER))),
    "like_others": Outranks(
        "upload",
        scene(upload(), known=met(3, client=DESKS[1:4])),
        scene(upload(MORE), known=met(3, client=DESKS[1:4], uploaded=GB)),
    ),
    "seen_before": Outranks(
        "long_connection", scene(shell(), known=met()), scene(shell(11), known=met(lasted=DAY))
    ),
    "timer_in_training": Outranks(
        "beacon",
        scene(calls(300), known=met()),
        scene(calls(303), known=met(rhythm=999, slots=999)),
    ),
    "other_clients": Outranks(
        "long_connection",
        scene(shell(dst_ip=INSIDER), known=met(client=COLLEAGUE, server=INSIDER, **INSIDE)),
        scene(
            shell(11, dst_ip=INSIDER), known=met(12, client=DESKS[1:13], server=INSIDER, **INSIDE)
        ),
    ),
    "new": Outranks(
        "upload",
        scene(upload(), known=met(client=COLLEAGUE)),
        scene(upload(MORE), known=met(2, client=[COLLEAGUE, HOST])),
    ),
    "new_server": Outranks(
        "upload",
        scene(upload()),
        scene(upload(MORE), since=met(client=COLLEAGUE, flagged=NOON - 7 * DAY)),
    ),
    "new_port": Outranks(
        "long_connection",
        scene(shell(dst_ip=INSIDER, dst_port=7000)),
        scene(
            shell(11, dst_ip=INSIDER, dst_port=7000), known=met(server=DEVICE, port=7000, **INSIDE)
        ),
    ),
    "rare_port": Outranks(
        "upload",
        scene(upload(dst_port=7000), known=met(server="192.0.2.99", port=7000)),
        scene(
            upload(MORE, dst_port=7000), known=met(20, client=DESKS, server="192.0.2.99", port=7000)
        ),
    ),
    "risky_port": Outranks(
        "upload",
        scene(upload(src_ip=DEVICE, dst_port=873), known=met(client=DEVICE, server="192.0.2.99")),
        scene(
            upload(MORE, src_ip=DEVICE, dst_port=700), known=met(client=DEVICE, server="192.0.2.99")
        ),
    ),
    "housekeeping": Outranks(
        "beacon",
        scene(calls(dst_port=124, **DATAGRAMS), known=BOTH_PORTS),
        scene(calls(240, dst_port=123, **DATAGRAMS), known=BOTH_PORTS),
    ),
    "own_server": Outranks(
        "burst",
        scene(flood(dst_ip=INSIDER)),
        scene(
            flood(3300, dst_ip=INSIDER),
            calls(9, 60, NOON - HOUR, dst_ip=INSIDER, dst_port=123, **DATAGRAMS),
        ),
    ),
    "answered": Outranks("burst", scene(flood(**PROBE)), scene(flood(3300))),
    "conversation": Outranks(
        "upload",
        scene(upload(dst_bytes=GB // 2, dst_port=7000)),
        scene(upload(MORE, dst_bytes=int(MORE / 2), dst_port=7000, proto="udp")),
    ),
    "also": Outranks("beacon", scene(calls(src_bytes=MB, src_packets=800)), scene(calls(220))),
    "only_lookups": Outranks(
        "beacon",
        scene(calls(**named("sync.example"))),
        scene(asking(["www.sync.example"] * 230, every=300)),
    ),
    "no_name": Outranks(
        "upload",
        scene(WEB_PAGES, upload()),
        scene(WEB_PAGES, upload(MORE, **named("drop.example"))),
    ),
    "well_known": Outranks(
        "upload",
        scene(upload(**named("drop.example"))),
        scene(upload(MORE, **named("wikipedia.org"))),
    ),
    "provider": Outranks("upload", scene(upload()), scene(upload(MORE, dst_ip="8.8.8.8"))),
    "cloud": Outranks("upload", scene(upload()), scene(upload(MORE, dst_ip="52.216.0.1"))),
    "many_peers": Outranks(
        "long_connection",
        scene(shell(src_ip=DEVICE), known=met(client=DEVICE, server="192.0.2.99")),
        scene(shell(11, src_ip=DEVICE), known=met(40, client=DEVICE, server=USUAL_SITES)),
    ),
    "inside": Outranks(
        "long_connection",
        scene(shell(src_ip=DEVICE), known=met(client=DEVICE)),
        scene(
            shell(14, src_ip=DEVICE, dst_ip=INSIDER),
            known=met(client=DEVICE, server=INSIDER, **INSIDE),
        ),
    ),
    "from_outside": Outranks(
        "beacon",
        scene(calls(src_ip=DEVICE), known=met(client=DEVICE)),
        scene(
            calls(220, src_ip=STRANGER, dst_ip=DEVICE),
            known=met(client=STRANGER, server=DEVICE, direction="inbound"),
        ),
    ),
    "workstation": Outranks(
        "lateral",
        scene(hop(), since=half_a_day_old(server=COLLEAGUE, port=3389)),
        scene(hop(target=INSIDER), known=A_SERVER),
    ),
    "server_as_client": Outranks(
        "lateral",
        scene(
            hop(INSIDER),
            known=A_SERVER,
            since=half_a_day_old(client=INSIDER, server=COLLEAGUE, port=3389),
        ),
        scene(hop(DEVICE)),
    ),
    "never_offered": Outranks(
        "new_service",
        scene(session()),
        scene(
            session(25 * MB),
            since=met(client="192.0.2.99", server=HOST, port=7000, direction="inbound"),
        ),
    ),
    "talkative": Outranks(
        "long_connection",
        scene(shell(src_bytes=60_000, dst_bytes=9000)),
        scene(shell(14, src_bytes=9000, dst_bytes=60_000)),
    ),
    "peer_to_peer": Outranks(
        "scan",
        scene(probing(dst_port=40_000)),
        scene(
            probing(220, dst_port=40_000),
            calls(200, 1, NOON - HOUR, dst_ip=hosts(200, "198.51.103"), dst_port=40_000),
        ),
    ),
    "cut_off": Outranks(
        "scan",
        scene(probing()),
        scene(
            probing(220),
            probing(40, at=NOON - 100, dst_ip=USUAL_SITES),
            known=met(40, server=USUAL_SITES),
        ),
    ),
    "important_zone": Outranks(
        "upload",
        scene(upload(), zones=(zone("desks", "10.0.1.0/24", important=True),)),
        scene(upload(MORE), zones=OFFICE_ZONES),
    ),
    "guest_zone": Outranks(
        "upload",
        scene(upload(), zones=OFFICE_ZONES),
        scene(upload(MORE), zones=(zone("desks", "10.0.1.0/24", guest=True),)),
    ),
    "new_zone_pair": Outranks(
        "collection",
        scene(download(dst_ip=INSIDER), zones=OFFICE_ZONES),
        scene(
            download(22 * GB, dst_ip=INSIDER),
            known=met(client=COLLEAGUE, server=DEVICE, **INSIDE),
            zones=OFFICE_ZONES,
        ),
    ),
    "confirmed": Outranks("upload", scene(upload(), confirmed=everything), scene(upload(MORE))),
    "crowd": Outranks(
        "upload", scene(by_each(hosts(8, "10.0.5"), upload)), scene(upload(MORE, src_ip=DEVICE))
    ),
    "path_search": Alerts(
        "lateral",
        scene(*(hop(*DESKS[n : n + 2], port=8080, at=NOON + 600 * n) for n in range(4))),
    ),
    "stages": Alerts(
        "intrusion",
        scene(calls(), probing(net="10.0.9", at=NOON + HOUR), download(at=NOON + 3 * HOUR)),
    ),
}


def of_type(wanted):
    return [term for term, case in CASES.items() if isinstance(case, wanted)]


def test_every_term_has_a_case():
    """The terms of the two papers have theirs beside the tests of those measures."""
    assert CASES.keys() == TERMS.keys() - STATES.keys()


@pytest.mark.parametrize("term", of_type(Alerts))
def test_the_alert_is_lost_without_the_term(term):
    kind, scene = CASES[term]
    assert kind in kinds(scene.alerts())
    assert kind not in kinds(scene.alerts(term))


@pytest.mark.parametrize("term", of_type(Outranks))
def test_two_findings_change_places_without_the_term(term):
    kind, first, second = CASES[term]

    def score(scene, *ignore):
        """How odd a state is changes with every port and size, so that is left out."""
        if term == "crowd":
            return max(each["rarepath"]["score"] for each in scene.alerts("odd_state", *ignore))
        return scene.score(kind, "odd_state", *ignore)

    assert score(first) > score(second)
    assert score(first, term) < score(second, term)
