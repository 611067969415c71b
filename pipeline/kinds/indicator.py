"""A host contacts or looks up something that is on one of the user's lists."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind, always


def _sentence(activity: Activity) -> str:
    peak = activity.peak
    did = f"looked up {peak['query']}" if peak["lookup"] else activity.connections
    answer = "Nothing answered" if activity.failed >= activity.records else "It answered"
    return f"{did}. {peak['indicator']} is on the list {peak['indicator_list']}. {answer}"


KIND = Kind(
    "indicator",
    meaning="A host contacted or looked up an address or a domain that is on one of your lists.",
    harmless="Lists go stale, and addresses pass to other owners.",
    check="Read what the list's publisher says of it, and search the history for other hosts.",
    sentence=_sentence,
    stage="command",
    detail=4,
    is_attack=always,
    quiet=26 * HOUR,
)
