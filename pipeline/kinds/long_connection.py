"""A connection is held open for hours, or renewed as soon as it ends."""

from pipeline.durations import DAY
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, with_a_stranger
from pipeline.words import size, span


def _sentence(activity: Activity) -> str:
    way, highest = "from" if activity.inbound else "to", activity.highest
    where = f"{way} {activity.named_peers}{activity.peer_note} on {activity.named_ports}"
    if highest["held"] > 2 * highest["lasted"]:
        held = f"connections {where} open for {span(highest['held'])} of a day"
    else:
        held = f"a connection {where} open for {span(highest['lasted'])}"
    return f"kept {held}, in which the client sent {size(highest['sent'])}"


KIND = Kind(
    "long_connection",
    meaning="A connection stayed open for hours, or was renewed for as long. It counts for more if "
    "the client sends most, as a remote shell does.",
    harmless="VPNs, remote desktops and push notifications do this.",
    check="Find which process holds it open.",
    sentence=_sentence,
    technique=lambda activity: "T1071" if activity.is_outward else None,
    stage="command",
    is_attack=with_a_stranger,
    quiet=2.1 * DAY,
)
