"""A host sends an outside peer far more than is usual."""

from pipeline.durations import DAY
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, with_a_stranger
from pipeline.words import size

FLOOD_BYTES_A_SECOND = 100e3


def _is_flood(upload: Activity) -> bool:
    """Fast datagrams that nobody answers. A TCP upload may get no data back either."""
    unanswered = upload.mostly_failed and upload.peak["proto"] != "tcp"
    return unanswered and upload.sent >= FLOOD_BYTES_A_SECOND * upload.seconds


def _sentence(activity: Activity) -> str:
    total = size(max(activity.highest["sent"], activity.sent))
    against, verdict = activity.usual_bytes, "exfiltration"
    if _is_flood(activity):
        against, verdict = "; nothing came back", "a flood"
    return (
        f"sent {total} to {activity.named_peers}{activity.peer_note} on {activity.named_ports}"
        f"{activity.during}{against}: this looks like {verdict}"
    )


KIND = Kind(
    "upload",
    meaning="A host sent an outside peer far more than it usually sends, in one piece or many.",
    harmless="Backups, cloud sync and large attachments do this.",
    check="Find who owns the peer, and whether the host fetched as much from inside just before.",
    sentence=_sentence,
    technique=lambda activity: "T1498" if _is_flood(activity) else "T1048",
    stage="exfiltration",
    is_attack=with_a_stranger,
    quiet=2.1 * DAY,  # so that a daily job is one alert that goes on
)
