"""An outsider holds a real session with a service that the host never offered."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, always
from pipeline.words import size, span


def _sentence(activity: Activity) -> str:
    highest = activity.highest
    return (
        f"answered {activity.named_peers}{activity.peer_note} from outside on "
        f"{activity.named_ports}, which it had never offered, and exchanged "
        f"{size(highest['sent'] + highest['received'])} "
        f"in sessions of up to {span(highest['lasted'])}"
    )


KIND = Kind(
    "new_service",
    meaning="An outsider held a real session with a service that the host had never offered.",
    harmless="A newly published service does this, and a port that was opened for remote support.",
    check="Find who opened the port in the firewall, and who logged in on the host.",
    sentence=_sentence,
    technique=lambda _: "T1133",
    stage="entry",
    is_attack=always,
    quiet=26 * HOUR,
)
