import pytest
from pipeline.alerts.kinds import KINDS
from pipeline.alerts.techniques import threat
from pipeline.signals.activity import Activity

from tests.alerts.scenes import ATTACKS, about, alerts_on, traffic

EXPECTED = {
    "scan": ("Discovery", "T1046"),
    "flood": ("Impact", "T1498"),
    "guessing": ("Credential Access", "T1110"),
    "beacon": ("Command and Control", "T1071"),
    "exfiltration": ("Exfiltration", "T1048"),
}


def activity(
    kind, direction="outbound", port="tcp/443", records=20, peer="198.51.100.7", failed=20
):
    record = {"direction": direction, "proto": "tcp", "dst_port": 443}
    return Activity(
        *(kind, records, 0.0, 0.0, 0.0, 3600.0, record, record, record),
        ports={port: records},
        peers={peer: records},
        failed=failed,
        highest={"pace": 0.0, "spraying": 40.0},
    )


def techniques(*activities):
    found = threat(activities).get("threat", {"technique": {"id": []}})["technique"]
    return found["id"] + found.get("subtechnique", {"id": []})["id"]


@pytest.mark.parametrize("kind", EXPECTED)
def test_simulated_attacks_get_their_technique(kind):
    (attack,) = (attack for attack in ATTACKS if attack.kind == kind)
    (alert,) = about(alerts_on(traffic()), attack)
    found = alert["threat"]
    assert (found["tactic"]["name"][0], found["technique"]["id"][0]) == EXPECTED[kind]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (activity("scan", "inbound"), ["T1595"]),
        (activity("scan", "inbound", "tcp/993", failed=0), ["T1110", "T1110.003"]),
        (activity("scan", "internal", records=3), []),
        (activity("burst", failed=0), []),
        (activity("beacon", "internal"), []),
        (activity("beacon", port="icmp"), ["T1095"]),
        (activity("upload", "internal"), []),
        (activity("lateral", "internal", "tcp/3389"), ["T1021", "T1021.001"]),
        (activity("dns_tunnel", "internal", "udp/53"), ["T1071", "T1071.004"]),
        *((activity(kind), []) for kind in ("novel", "long_connection", "new_peer", "change")),
    ],
)
def test_a_technique_is_named_only_where_it_is_implied(given, expected):
    assert techniques(given) == expected


def test_an_upload_to_a_beacon_s_peer_uses_its_channel():
    assert techniques(activity("upload"), activity("beacon", peer="203.0.113.9"))[0] == "T1048"
    found = threat([activity("upload"), activity("beacon")])["threat"]
    assert found["tactic"]["id"] == ["TA0010", "TA0011"]
    assert found["technique"]["id"] == ["T1041", "T1071"]
    assert found["technique"]["subtechnique"] == {
        "id": ["T1071.001"],
        "name": ["Web Protocols"],
        "reference": ["https://attack.mitre.org/techniques/T1071/001/"],
    }


@pytest.mark.parametrize(
    ("proto", "sent", "failed", "expected"),
    [("udp", 1e9, 20, "T1498"), ("tcp", 1e9, 20, "T1048"), ("udp", 1e9, 0, "T1048"),
     ("udp", 1e7, 20, "T1048")],
)  # fmt: skip
def test_only_fast_unanswered_datagrams_make_an_upload_a_flood(proto, sent, failed, expected):
    upload = activity("upload", failed=failed)
    upload.peak["proto"], upload.sent, upload.highest["uploaded"] = proto, sent, sent
    assert techniques(upload) == [expected]
    assert ("like a flood" in KINDS["upload"].sentence(upload)) == (expected == "T1498")
