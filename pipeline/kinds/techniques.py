"""The tactics and techniques of MITRE ATT&CK that activities resemble, as ECS's `threat` fields.

Kinds that only say "unusual", such as `novel`, imply none.
"""

from collections.abc import Sequence
from typing import Any

from pipeline.kinds import KINDS
from pipeline.kinds.activity import Activity

SITE = "https://attack.mitre.org"
TACTICS = {
    "TA0001": "Initial Access",
    "TA0006": "Credential Access",
    "TA0007": "Discovery",
    "TA0008": "Lateral Movement",
    "TA0009": "Collection",
    "TA0010": "Exfiltration",
    "TA0011": "Command and Control",
    "TA0040": "Impact",
    "TA0043": "Reconnaissance",
}
TECHNIQUES = {
    "T1021": ("Remote Services", "TA0008"),
    "T1039": ("Data from Network Shared Drive", "TA0009"),
    "T1041": ("Exfiltration Over C2 Channel", "TA0010"),
    "T1046": ("Network Service Discovery", "TA0007"),
    "T1048": ("Exfiltration Over Alternative Protocol", "TA0010"),
    "T1071": ("Application Layer Protocol", "TA0011"),
    "T1074": ("Data Staged", "TA0009"),
    "T1095": ("Non-Application Layer Protocol", "TA0011"),
    "T1110": ("Brute Force", "TA0006"),
    "T1133": ("External Remote Services", "TA0001"),
    "T1486": ("Data Encrypted for Impact", "TA0040"),
    "T1498": ("Network Denial of Service", "TA0040"),
    "T1568": ("Dynamic Resolution", "TA0011"),
    "T1595": ("Active Scanning", "TA0043"),
}
SUBTECHNIQUES = {
    "T1021.001": "Remote Desktop Protocol",
    "T1021.002": "SMB/Windows Admin Shares",
    "T1021.004": "SSH",
    "T1021.005": "VNC",
    "T1021.006": "Windows Remote Management",
    "T1071.001": "Web Protocols",
    "T1071.004": "DNS",
    "T1110.003": "Password Spraying",
    "T1568.002": "Domain Generation Algorithms",
}
NAMES = TACTICS | SUBTECHNIQUES | {id: name for id, (name, _) in TECHNIQUES.items()}


def threat(activities: Sequence[Activity]) -> dict[str, Any]:
    """The `threat` field, or nothing. Its lists begin with what the first activity implies."""
    found = [id for each in activities if (id := _technique(each, activities))]
    if not found:
        return {}
    parents = [id.partition(".")[0] for id in found]
    technique = _described(parents, "techniques")
    if subtechniques := [id for id in found if "." in id]:
        technique["subtechnique"] = _described(subtechniques, "techniques")
    tactic = _described([TECHNIQUES[id][1] for id in parents], "tactics")
    return {"threat": {"framework": "MITRE ATT&CK", "tactic": tactic, "technique": technique}}


def _technique(activity: Activity, activities: Sequence[Activity]) -> str | None:
    technique = KINDS[activity.kind].technique(activity)
    commands = (each for each in activities if KINDS[each.kind].stage == "command")
    if activity.kind == "upload" and any(c.peers.keys() & activity.peers.keys() for c in commands):
        return "T1041" if technique == "T1048" else technique
    return technique


def _described(ids: list[str], folder: str) -> dict[str, Any]:
    distinct = list(dict.fromkeys(ids))
    return {
        "id": distinct,
        "name": [NAMES[id] for id in distinct],
        "reference": [f"{SITE}/{folder}/{id.replace('.', '/')}/" for id in distinct],
    }
