"""A host opens a service on an inside host where it has never been."""

from pipeline.durations import HOUR
from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind
from pipeline.records.ports import ADMINISTRATION

_BY_PORT = {
    3389: "T1021.001",
    445: "T1021.002",
    22: "T1021.004",
    5900: "T1021.005",
    5985: "T1021.006",
    5986: "T1021.006",
}


def _tool(activity: Activity) -> str | None:
    peak = activity.peak
    return ADMINISTRATION.get(peak["dst_port"]) if peak["proto"] == "tcp" else None


def _sentence(activity: Activity) -> str:
    what = _tool(activity) or activity.peak["port"]
    return (
        f"{activity.connections}, and had never used {what} there before: "
        "this looks like lateral movement"
    )


KIND = Kind(
    "lateral",
    meaning="A host opened a service such as SMB, RDP or SSH on a machine that it had never "
    "reached that way. Or new hops followed each other across several hosts.",
    harmless="An administrator at work does this, and a new management tool.",
    check="Read the logins on each host at the time of its hop. Look for one account on all.",
    sentence=_sentence,
    technique=lambda activity: _BY_PORT.get(activity.peak["dst_port"], "T1021"),
    stage="lateral movement",
    detail=1,
    is_attack=lambda activity: bool(_tool(activity)) and len(activity.peers) > 1,
    quiet=26 * HOUR,
)
