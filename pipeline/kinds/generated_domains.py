"""A bot tries made-up domains until it finds its server."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, always
from pipeline.words import counted


def _sentence(activity: Activity) -> str:
    domains = counted(round(activity.highest["unresolved"]), "domain")
    return (
        f"asked for about {domains} that do not exist within hours, such as "
        f"{activity.peak['peer']}: this looks like a domain generation algorithm"
    )


KIND = Kind(
    "generated_domains",
    meaning="A host asked for many different domains that do not exist.",
    harmless="Mail servers, crawlers and tools that check links do this.",
    check="Look for the one domain among them that did resolve, and for a connection to it.",
    sentence=_sentence,
    technique=lambda _: "T1568.002",
    stage="command",
    is_attack=always,
    quiet=6 * HOUR,
)
