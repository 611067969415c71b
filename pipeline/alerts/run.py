"""A run of one entity's flagged records: all that its alert says, and when it last said it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.alerts.activity import Activity, Record
from pipeline.alerts.kinds import Kind

Status = Literal["open", "update", "close"]


@dataclass(frozen=True)
class Judge:
    """The version of the model that flagged the records."""

    version: int
    sensor: str
    young: bool
    threshold: float


@dataclass
class Run:
    id: str
    entity: str
    judge: Judge  # of the example
    opener: int  # the number of a record that it opened with
    ends: float  # event time
    activities: dict[Kind, Activity] = field(default_factory=dict)
    # One record of the main activity, and why it was flagged.
    example: Record = field(default_factory=dict)
    example_kind: Kind | None = None
    explanation: dict[str, Any] = field(default_factory=dict)
    backlog: bool = False

    heard: float = 0.0  # wall clock: its last record arrived
    told: float = 0.0  # wall clock: its last revision was due
    revisions: int = 0
    updates: int = 0  # since a new kind of activity appeared
    news: bool = False  # since its last revision
    closed: bool = False
    reopened: bool = False

    @property
    def ranked(self) -> list[Activity]:
        """The main activity first."""
        return sorted(self.activities.values(), key=lambda each: (-each.weight, each.kind))

    @property
    def start(self) -> float:
        return min(activity.start for activity in self.activities.values())

    @property
    def last_clock(self) -> float:
        return max(activity.end for activity in self.activities.values())
