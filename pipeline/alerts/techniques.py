"""The tactics and techniques of MITRE ATT&CK that activities resemble, as ECS's `threat` fields.

Kinds that only say "unusual", such as `novel` or `new_peer`, imply none.
"""

from collections.abc import Sequence
from typing import Any

from pipeline.signals import volume
from pipeline.signals.activity import SEVERAL, Activity
from pipeline.signals.registry import KINDS

SITE = "https://attack.mitre.org"
TACTIC_OF = {
    "T1021": "TA0008",
    "T1041": "TA0010",
    "T1046": "TA0007",
    "T1048": "TA0010",
    "T1071": "TA0011",
    "T1095": "TA0011",
    "T1110": "TA0006",
    "T1498": "TA0040",
    "T1595": "TA0043",
}
NAMES = {
    "TA0006": "Credential Access",
    "TA0007": "Discovery",
    "TA0008": "Lateral Movement",
    "TA0010": "Exfiltration",
    "TA0011": "Command and Control",
    "TA0040": "Impact",
    "TA0043": "Reconnaissance",
    "T1021": "Remote Services",
    "T1021.001": "Remote Desktop Protocol",
    "T1021.002": "SMB/Windows Admin Shares",
    "T1021.004": "SSH",
    "T1021.005": "VNC",
    "T1021.006": "Windows Remote Management",
    "T1041": "Exfiltration Over C2 Channel",
    "T1046": "Network Service Discovery",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1071": "Application Layer Protocol",
    "T1071.001": "Web Protocols",
    "T1071.004": "DNS",
    "T1095": "Non-Application Layer Protocol",
    "T1110": "Brute Force",
    "T1110.003": "Password Spraying",
    "T1498": "Network Denial of Service",
    "T1595": "Active Scanning",
}
# A burst's sentence says which of these it looks like, if either, and the two must agree.
BURST_BY_VERDICT = {"like a flood": "T1498", "password guessing": "T1110"}
BEACON_BY_PORT = {
    "tcp/80": "T1071.001",
    "tcp/443": "T1071.001",
    "udp/443": "T1071.001",
    "tcp/53": "T1071.004",
    "udp/53": "T1071.004",
    "icmp": "T1095",
}
LATERAL_BY_PORT = {
    "tcp/3389": "T1021.001",
    "tcp/445": "T1021.002",
    "tcp/22": "T1021.004",
    "tcp/5900": "T1021.005",
    "tcp/5985": "T1021.006",
    "tcp/5986": "T1021.006",
}


def threat(activities: Sequence[Activity]) -> dict[str, Any]:
    """The `threat` field, or nothing. Its lists begin with what the first activity implies."""
    found = [id for each in activities if (id := _technique(each, activities))]
    if not found:
        return {}
    parents = [id.partition(".")[0] for id in found]
    technique = _described(parents, "techniques")
    if subtechniques := [id for id in found if "." in id]:
        technique["subtechnique"] = _described(subtechniques, "techniques")
    tactic = _described([TACTIC_OF[id] for id in parents], "tactics")
    return {"threat": {"framework": "MITRE ATT&CK", "tactic": tactic, "technique": technique}}


def _technique(activity: Activity, activities: Sequence[Activity]) -> str | None:
    direction, port = activity.peak["direction"], next(iter(activity.ports), "")
    match activity.kind:
        case "scan" if "password spraying" in KINDS["scan"].sentence(activity):
            return "T1110.003"
        case "scan" if activity.records >= SEVERAL:
            return "T1046" if direction == "internal" else "T1595"
        case "burst":
            sentence = KINDS["burst"].sentence(activity)
            return next((id for words, id in BURST_BY_VERDICT.items() if words in sentence), None)
        case "beacon" if direction == "outbound":
            return BEACON_BY_PORT.get(port, "T1071")
        case "upload" if volume.is_flood(activity):
            return "T1498"
        case "upload" if direction == "outbound":
            beacons = (each for each in activities if each.kind == "beacon")
            shared = any(each.peers.keys() & activity.peers.keys() for each in beacons)
            return "T1041" if shared else "T1048"
        case "lateral":
            return LATERAL_BY_PORT.get(port, "T1021")
        case "dns_tunnel":
            return "T1071.004"
    return None


def _described(ids: list[str], folder: str) -> dict[str, Any]:
    distinct = list(dict.fromkeys(ids))
    return {
        "id": distinct,
        "name": [NAMES[id] for id in distinct],
        "reference": [f"{SITE}/{folder}/{id.replace('.', '/')}/" for id in distinct],
    }
