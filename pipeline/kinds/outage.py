"""Failures begin together on many hosts."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind


def _sentence(activity: Activity) -> str:
    return (
        f"got no answer from {activity.named_peers} on {activity.named_ports}{activity.during}, "
        "though these used to answer: this looks like an outage, and not like an attack"
    )


KIND = Kind(
    "outage",
    meaning="Services that used to answer stopped doing so, for many hosts at once.",
    harmless="An uplink, a firewall or a server is down.",
    check="Ask those who run the network. Meanwhile, failed calls to the outside count for less.",
    sentence=_sentence,
    detail=0,
    together=HOUR,
)
