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
    technique: Callable[[Activity], str | None] = lambda _: None  # its id in MITRE ATT&CK
    stage: str | None = None  # the stage of an intrusion that it can be
    # An alert with several kinds is named after the one with the most detail, and among equals
    # after the highest score. 0 is merely unusual, 1 is a first contact, 2 is a behaviour, 3 is a
    # behaviour that also looks like a beacon or a session, and 4 is a plain fact.
    detail: int = 2
    # Whether it is an attack even when many hosts do it. Otherwise many hosts make a rollout.
    is_attack: Callable[[Activity], bool] = lambda _: False
    quiet: float = HOUR  # seconds of silence that close its alert
    together: float = 2 * DAY  # Hosts that do it within this many seconds make a crowd.


def always(_: Activity) -> bool:
    return True


def with_a_stranger(activity: Activity) -> bool:
    """Whether the peer is outside and unknown. Many hosts with such a peer are an outbreak."""
    return has_unknown_peer(activity.peak)


def has_unknown_peer(finding: Record) -> bool:
    return is_outward(finding) and {"well_known", "provider"}.isdisjoint(finding["terms"])
