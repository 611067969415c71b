"""What every kind of alert defines."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.durations import DAY, HOUR
from pipeline.kinds.activity import Activity, Record, is_outward


@dataclass(frozen=True)
class Kind:
    name: str  # the alert's `rule.name`
    meaning: str
    harmless: str  # its usual harmless causes
    check: str  # what to check next
    # What the host did, as in "10.0.0.5 {sentence}.": what was measured, then what it resembles.
    sentence: Callable[[Activity], str] = lambda activity: activity.connections
    technique: Callable[[Activity], str | None] = lambda _: None  # of MITRE ATT&CK
    stage: str | None = None  # of an intrusion
    # Of an alert's kinds, one that says more names it: 0 for mere oddness, 1 for a first contact,
    # 2 for a behaviour, 3 for one whose connections also look like those of a beacon or a session,
    # and 4 for a plain fact. Among equals, the highest score names it.
    detail: int = 2
    is_attack: Callable[[Activity], bool] = lambda _: False  # however many hosts do it
    quiet: float = HOUR  # seconds of silence that close its alert
    together: float = 2 * DAY  # seconds within which hosts that do it make a crowd


def always(_: Activity) -> bool:
    return True


def with_a_stranger(activity: Activity) -> bool:
    """Many hosts that do it with a well-known or an inside peer are a rollout. With an unknown
    one they are an outbreak."""
    return has_unknown_peer(activity.peak)


def has_unknown_peer(finding: Record) -> bool:
    return is_outward(finding) and {"well_known", "provider"}.isdisjoint(finding["terms"])
