"""A host keeps calling one peer, as an implant asks for commands."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, with_a_stranger
from pipeline.words import span

STEADY_JITTER = 0.35  # With more jitter, a sentence calls the times irregular.
_BY_PORT = {
    "tcp/80": "T1071.001",
    "tcp/443": "T1071.001",
    "udp/443": "T1071.001",
    "tcp/53": "T1071.004",
    "udp/53": "T1071.004",
    "icmp": "T1095",
}


def _sentence(activity: Activity) -> str:
    peak = activity.peak
    period, steady = span(peak["period"]), peak["jitter"] <= STEADY_JITTER
    every = f"about every {period}" if steady else f"every {period} on average"
    lasting = f" for {span(activity.seconds)}" if activity.during else ""
    verb = "was contacted by" if activity.inbound else "contacted"
    what = f"{verb} {activity.named_peers}{activity.peer_note} on {activity.named_ports}"
    if peak.get("lookup"):
        what = f"looked up names under {activity.named_peers}{activity.peer_note}"
    irregular = "" if steady else ", at irregular times"
    return f"{what} {every}{lasting}{irregular}{activity.failures}: this looks like a beacon"


def _technique(activity: Activity) -> str | None:
    return _BY_PORT.get(activity.peak["port"], "T1071") if activity.is_outward else None


KIND = Kind(
    "beacon",
    meaning="A host keeps calling a peer: on a timer, with the same sizes, or all day. The peer "
    "may be inside, change its address, or be a name that the host only looks up.",
    harmless="Update checks, monitoring agents and chat clients do this.",
    check="Find which process calls, and who owns the peer.",
    sentence=_sentence,
    technique=_technique,
    stage="command",
    is_attack=with_a_stranger,
    quiet=4 * HOUR,
)
