"""A host sends data in the names that it looks up."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, with_a_stranger
from pipeline.words import counted, size


def _sentence(activity: Activity) -> str:
    names, peak = counted(round(activity.highest["names"]), "different name"), activity.peak
    where = "under" if peak["query_domain"] else "at the resolver"
    each = " each" if len(activity.peers) > 1 else ""
    return (
        f"looked up about {names}{each} {where} {activity.named_peers} within a day, holding "
        f"{size(activity.highest['name_bytes'])}, such as {peak['query']}: "
        "this looks like a DNS tunnel"
    )


KIND = Kind(
    "dns_tunnel",
    meaning="A host looks up many different names, under one domain, several or none, and does not "
    "connect to them.",
    harmless="Antivirus and spam filters that look up hashes do this.",
    check="Read the names in the DNS log, and find which process asks.",
    sentence=_sentence,
    technique=lambda _: "T1071.004",
    stage="command",
    detail=3,
    is_attack=with_a_stranger,
    quiet=6 * HOUR,
)
