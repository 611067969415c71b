"""A host takes far more from an inside server, or writes far more to it, than is usual."""

from pipeline.durations import DAY
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind
from pipeline.words import size

SHARE_PORTS = (139, 445, 2049)  # SMB and NFS


def _is_rewritten(activity: Activity) -> bool:
    """Ransomware reads each file of a share, and writes as much back."""
    sent, received = activity.highest["sent"], activity.highest["received"]
    on_share = not activity.inbound and activity.peak["dst_port"] in SHARE_PORTS
    return on_share and 2 * min(sent, received) > max(sent, received)


def _sentence(activity: Activity) -> str:
    sent, received = size(activity.highest["sent"]), size(activity.highest["received"])
    peer = activity.named_peers
    writes = activity.highest["sent"] > activity.highest["received"]
    if activity.inbound:
        did = f"received {sent} from {peer}" if writes else f"served {received} to {peer}"
        verdict = ""
    elif _is_rewritten(activity):
        did = f"read {received} from {peer} and wrote {sent} back"
        verdict = ": this looks like files being encrypted"
    else:
        did = f"wrote {sent} to {peer}" if writes else f"read {received} from {peer}"
        verdict = f": this looks like data being {'staged' if writes else 'collected'}"
    return f"{did} on {activity.named_ports} within a day{activity.usual_bytes}{verdict}"


def _technique(activity: Activity) -> str | None:
    if activity.inbound or _is_rewritten(activity):
        return None if activity.inbound else "T1486"
    return "T1074" if activity.highest["sent"] > activity.highest["received"] else "T1039"


KIND = Kind(
    "collection",
    meaning="A client took far more from one of your servers, or wrote far more to it, than it and "
    "the server's other clients do.",
    harmless="A first backup, a migration and a new laptop's sync do this.",
    check="Read the server's audit log: which account opened which files, and were they renamed?",
    sentence=_sentence,
    technique=_technique,
    stage="collection",
    quiet=2.1 * DAY,
)
