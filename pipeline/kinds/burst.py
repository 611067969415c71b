"""One service gets far more connections than usual: a flood, or password guessing."""

from pipeline.kinds.activity import Activity
from pipeline.kinds.kind import Kind
from pipeline.records.ports import LOGINS


def _guessed(activity: Activity) -> str | None:
    """The service whose password is guessed, if that is what happens."""
    peak = activity.peak
    return LOGINS.get(peak["dst_port"]) if "logins" in peak["terms"] else None


def _sentence(activity: Activity) -> str:
    service = _guessed(activity)
    lately = round(activity.highest["logins" if service else "pace"])
    among = f", among about {lately:,}" if lately > activity.records else ""
    verdict = f"{service} password guessing" if service else "a flood"
    return f"{activity.connections}{among}{activity.failures}: this looks like {verdict}"


KIND = Kind(
    "burst",
    meaning="One service got far more connections than usual: a flood, or password guessing, which "
    "may be slow.",
    harmless="Load tests do this, and a client that retries with an old password.",
    check="On a login port, read the server's log for failures, and for a success that ends them.",
    sentence=_sentence,
    technique=lambda activity: "T1110" if _guessed(activity) else "T1498",
    stage="guessing or flooding",
    detail=3,
    is_attack=lambda activity: bool(_guessed(activity)) or activity.mostly_failed,
)
