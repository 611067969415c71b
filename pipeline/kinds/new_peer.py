"""A host calls a new outside peer, in a way that does not suit it."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind
from pipeline.words import counted, size

MAIL_PORTS = (25, 465, 587, 2525)


def _sends_mail(activity: Activity) -> bool:
    return activity.peak["dst_port"] in MAIL_PORTS and "risky_port" in activity.peak["terms"]


def _sentence(activity: Activity) -> str:
    sent = f"{activity.connections}{activity.peer_note}, and sent {size(activity.highest['sent'])}"
    if _sends_mail(activity):
        return f"{sent}. It had never sent mail this way: this looks like exfiltration"
    peers = int(activity.first["outside_peers"])
    return (
        f"{sent}. Until now it had {counted(peers, 'outside peer') if peers else 'no outside peer'}"
    )


KIND = Kind(
    "new_peer",
    meaning="A host called a new outside peer, though it keeps to a few, as servers and devices "
    "do, or on a port for mail, files or logins that it never used.",
    harmless="New software does this, and a vendor that has moved its service.",
    check="Find what changed on the host, and who owns the peer.",
    sentence=_sentence,
    technique=lambda activity: "T1048" if _sends_mail(activity) else None,
    stage="command",
    detail=1,
    quiet=26 * HOUR,
)
