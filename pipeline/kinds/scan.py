"""A host tries many peers or ports, or many outsiders each try a login."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind
from pipeline.words import counted


def _is_spraying(activity: Activity) -> bool:
    """Short logins that were answered, on many hosts or from many sources."""
    on_logins = activity.peak["logins"] > 0 and len(activity.ports) == 1
    return on_logins and not activity.mostly_failed and activity.peak["dst_port"] != 445


def _is_peer_to_peer(activity: Activity) -> bool:
    return bool(activity.last["terms"].get("peer_to_peer", 0) <= -1)


def _sentence(activity: Activity) -> str:
    ports, peers, during = activity.named_ports, activity.named_peers, activity.during
    tried = round(activity.highest["tried"])
    lately = f", and {tried:,} services in all within hours" if tried > activity.records else ""
    if _is_spraying(activity):
        did = f"was tried on {ports} by" if activity.inbound else f"tried logins on {ports} of"
        return f"{did} {peers}{during}{lately}: this looks like password spraying"
    verdict = "a peer-to-peer program" if _is_peer_to_peer(activity) else "a scan"
    if tried > 1 == len(activity.peers) == len(activity.ports) and not activity.inbound:
        # A stage of an intrusion keeps only one of the probes.
        example = f"such as {ports} on {peers}"
        return f"tried about {tried:,} services{during}, {example}: this looks like {verdict}"
    if not activity.mostly_failed:
        return f"connected to {peers} on {ports}{during}{lately}: this looks like {verdict}"
    probed = f"was probed on {ports} by" if activity.inbound else f"probed {ports} on"
    attempts = counted(activity.failed, "failed or empty attempt")
    return f"{probed} {peers}{during}, with {attempts}{lately}: this looks like {verdict}"


def _technique(activity: Activity) -> str | None:
    if _is_spraying(activity) or _is_peer_to_peer(activity):
        return "T1110.003" if _is_spraying(activity) else None
    return "T1046" if activity.peak["direction"] == "internal" else "T1595"


KIND = Kind(
    "scan",
    meaning="A host tried many peers or ports, however slowly. From outside, one address swept "
    "your hosts, or many each tried a login.",
    harmless="Vulnerability scanners, inventory tools and peer-to-peer programs do this.",
    check="See which hosts answered, and what followed.",
    sentence=_sentence,
    technique=_technique,
    stage="discovery",
    detail=3,
    is_attack=lambda activity: not _is_peer_to_peer(activity),
    quiet=4 * HOUR,
    together=4 * HOUR,
)
