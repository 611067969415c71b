"""For each kind of alert, what a scene that is known by construction must be told as."""

import re
from functools import cache
from typing import NamedTuple

import pytest

from pipeline.kinds import KINDS
from pipeline.records.simulator import HOUR
from tests.alerts.crowds import PROBE
from tests.alerts.scenes import SCHEMA
from tests.ranking.scenes import (
    COLLEAGUE,
    DESKS,
    DEVICE,
    FILES,
    GB,
    HOST,
    INSIDER,
    NOON,
    STRANGER,
    Scene,
    asking,
    by_each,
    calls,
    download,
    flood,
    generated,
    guesses,
    hop,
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


class Told(NamedTuple):
    kind: str
    scene: Scene
    sentence: str  # "..." stands for any text
    technique: str | None  # the most exact id
    tactic: str | None = None


SITES = hosts(40, "198.51.101")
PING = {"proto": "icmp", "src_port": 8, "dst_port": 0, "service": None}
ANY_DAY = {"count": 864, "every": 300.0}
CASES = {
    "a beacon": Told(
        "beacon",
        scene(calls(145)),
        f"{HOST} contacted {STRANGER} on tcp/443 about every 5 min for 12 h: this looks like a "
        "beacon.",
        "T1071.001",
        "Command and Control",
    ),
    "a beacon by ping": Told(
        "beacon", scene(calls(**PING)), f"{HOST} contacted {STRANGER} on icmp about", "T1095"
    ),
    "a beacon that nobody answers": Told(
        "beacon", scene(calls(dst_port=7000, **PROBE)), "..., and all failed: this looks", "T1071"
    ),
    "a beacon inside": Told(
        "beacon",
        scene(calls(**ANY_DAY, dst_ip=COLLEAGUE, dst_port=7000)),
        f"{HOST} contacted {COLLEAGUE} on",
        None,
    ),
    "a timer on one name": Told(
        "beacon",
        scene(asking(["www.sync.example"] * 864, every=300)),
        f"{HOST} looked up names under sync.example about every 5 min for 3 days",
        "T1071.004",
    ),
    "a shell": Told(
        "long_connection",
        scene(shell()),
        f"{HOST} kept a connection to {STRANGER} on tcp/443 open for 10 h, in which the client "
        "sent 900 kB.",
        "T1071",
    ),
    "a tunnel": Told(
        "dns_tunnel",
        scene(tunnel(every=0.01)),
        f"{HOST} looked up about 500 different names under relay.example within a day, holding "
        "20 kB, such as 0...relay.example: this looks like a DNS tunnel.",
        "T1071.004",
    ),
    "generated domains": Told(
        "generated_domains",
        scene(generated(every=0.01)),
        f"{HOST} asked for about 300 domains that do not exist within hours, such as qzx",
        "T1568.002",
    ),
    "a theft": Told(
        "upload",
        scene(upload(2 * GB)),
        f"{HOST} sent 2 GB to {STRANGER} on tcp/443...: this looks like exfiltration.",
        "T1048",
        "Exfiltration",
    ),
    "a theft through a beacon's channel": Told(
        "upload",
        scene(calls(), upload(200 * GB, at=NOON + 17 * HOUR)),
        f"{HOST} sent 200 GB to {STRANGER} ... It also contacted {STRANGER} ",
        "T1041",
    ),
    "fast datagrams that nobody answers": Told(
        "upload",
        scene(upload(2 * GB, proto="udp", conn_state="S0", dst_bytes=0, dst_packets=0)),
        "...; nothing came back: this looks like a flood.",
        "T1498",
    ),
    "a TCP upload that gets no data back": Told(
        "upload", scene(upload(2 * GB, dst_bytes=0)), "...looks like exfiltration.", "T1048"
    ),
    "slow datagrams that nobody answers": Told(
        "upload",
        scene(
            upload(
                GB, duration=5.0 * HOUR, proto="udp", conn_state="S0", dst_bytes=0, dst_packets=0
            )
        ),
        "...looks like exfiltration.",
        "T1048",
    ),
    "a copy of the share": Told(
        "collection",
        scene(download()),
        f"{HOST} read 20 GB from {FILES} on tcp/445 within a day...being collected.",
        "T1039",
        "Collection",
    ),
    "staging": Told(
        "collection",
        scene(upload(20 * GB, dst_ip=FILES, dst_port=445)),
        f"{HOST} wrote 20 GB to {FILES} on tcp/445 ...being staged.",
        "T1074",
    ),
    "ransomware": Told(
        "collection",
        scene(download(src_bytes=19 * GB, src_packets=15_000_000)),
        f"{HOST} read 20 GB from {FILES} and wrote 19 GB back ...being encrypted.",
        "T1486",
        "Impact",
    ),
    "a hop": Told(
        "lateral",
        scene(hop()),
        f"{HOST} made 1 connection to {COLLEAGUE} on tcp/3389, and had never used RDP there before",
        "T1021.001",
        "Lateral Movement",
    ),
    "a scan inside": Told(
        "scan",
        scene(probing(net="10.0.9")),
        f"{HOST} probed tcp/443 on ... hosts in ... failed or empty attempts...looks like a scan.",
        "T1046",
        "Discovery",
    ),
    "a scan from outside": Told(
        "scan",
        scene(probing(500, src_ip=STRANGER, dst_ip=DEVICE, dst_port=range(1, 501))),
        f"{DEVICE} was probed on over 256 ports by {STRANGER} in ",
        "T1595",
        "Reconnaissance",
    ),
    "spraying from outside": Told(
        "scan",
        scene(guesses(250, src_ip=hosts(250, "198.51.100"), dst_ip=DEVICE, dst_port=993)),
        f"{DEVICE} was tried on tcp/993 by ... outside hosts ...looks like password spraying.",
        "T1110.003",
        "Credential Access",
    ),
    "guessing": Told(
        "burst",
        scene(guesses()),
        f"{HOST} made ... connections to {FILES} on tcp/22 ...looks like SSH password guessing.",
        "T1110",
    ),
    "a flood": Told(
        "burst",
        scene(flood(**PROBE)),
        f"{HOST} made ... connections to {STRANGER} on tcp/443 ...and all failed: this looks "
        "like a flood.",
        "T1498",
    ),
    "a new service": Told(
        "new_service",
        scene(session()),
        f"{HOST} answered {STRANGER} from outside on tcp/7000, which it had never offered, and "
        "exchanged 20 MB in sessions of up to 10 min.",
        "T1133",
        "Initial Access",
    ),
    "a server that calls out": Told(
        "new_peer",
        scene(
            calls(1, src_ip=INSIDER),
            known=met(20, client=DESKS, server=INSIDER, direction="internal"),
        ),
        f"{INSIDER} made 1 connection to {STRANGER} on tcp/443, and sent 700 B. Until now it had"
        " no outside peer.",
        None,
    ),
    "mail from a host that never sends any": Told(
        "new_peer",
        scene(
            calls(1, src_ip=DEVICE, dst_port=587, src_bytes=30_000),
            known=met(client=DEVICE, server=SITES[0], connections=500),
        ),
        "...and sent 30 kB. It had never sent mail this way: this looks like exfiltration.",
        "T1048",
    ),
    "an indicator": Told(
        "indicator",
        scene(calls(1), indicators=listing(STRANGER)),
        f"{HOST} made 1 connection to {STRANGER} on tcp/443. {STRANGER} is on the list feed. It "
        "answered.",
        None,
    ),
    "a rollout": Told(
        "change",
        scene(by_each(DESKS[:8], calls, count=400, **named("wikipedia.org"))),
        "8 hosts began to use wikipedia.org (a popular domain) on tcp/443: this looks like a "
        f"rollout. The first was {HOST}, at 2026-01-12",
        None,
    ),
    "an outage": Told(
        "outage",
        scene(
            by_each(DESKS[:10], probing, count=40, dst_ip=SITES),
            known=[met(40, client=desk, server=SITES) for desk in DESKS[:10]],
        ),
        "10 hosts got no answer from ...this looks like an outage, and not like an attack.",
        None,
    ),
    "an intrusion": Told(
        "intrusion",
        scene(calls(), download(at=NOON + 3 * HOUR)),
        f"2 steps on {HOST} add up to an intrusion. At 2026-01-12...a beacon. At ...being "
        "collected.",
        "T1039",
    ),
}


@cache
def alert_of(name):
    kind, given, *_ = CASES[name]
    alerts = given.alerts()
    assert kind in [each["rule"]["name"] for each in alerts], [each["message"] for each in alerts]
    (alert,) = (each for each in alerts if each["rule"]["name"] == kind)
    return alert


@pytest.mark.parametrize("name", CASES)
def test_the_sentence_says_what_happened(name):
    pattern = ".*".join(map(re.escape, CASES[name].sentence.split("...")))
    assert re.match(pattern, alert_of(name)["message"]), alert_of(name)["message"]


@pytest.mark.parametrize("name", CASES)
def test_a_technique_is_named_only_where_it_is_implied(name):
    _, _, _, expected, tactic = CASES[name]
    threat = alert_of(name).get("threat")
    if expected is None:
        assert threat is None
        return
    found = threat["technique"]
    assert expected.partition(".")[0] in found["id"]
    assert expected in found.get("subtechnique", found)["id"] + found["id"]
    assert tactic in (None, threat["tactic"]["name"][0])


def test_a_technique_comes_with_its_name_and_its_page():
    assert alert_of("a beacon")["threat"]["technique"]["subtechnique"] == {
        "id": ["T1071.001"],
        "name": ["Web Protocols"],
        "reference": ["https://attack.mitre.org/techniques/T1071/001/"],
    }


def test_every_kind_has_a_case_is_published_and_tells_an_analyst_what_to_do():
    """The three kinds of mere oddness have their cases with the measures of the papers."""
    assert {case.kind for case in CASES.values()} == KINDS.keys() - {"novel", "streak", "order"}
    assert set(SCHEMA["$defs"]["kind"]["enum"]) == set(KINDS)
    for kind in KINDS.values():
        for sentence in (kind.meaning, kind.harmless, kind.check):
            assert re.fullmatch(r"[A-Z].+[.?]", sentence)
