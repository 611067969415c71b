"""A run of one entity's flagged records: all that its alert says, and when it last said it."""

import math
import pickle
import zlib
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.records.kinds import kind_of
from pipeline.signals.activity import Activity, Record
from pipeline.signals.registry import KINDS

Status = Literal["open", "update", "close"]


@dataclass(frozen=True)
class ModelInfo:
    """The version of the model that flagged the records."""

    version: int
    sensor: str
    young: bool
    threshold: float

    @property
    def has_hosts(self) -> bool:
        return kind_of(self.sensor).has_hosts


@dataclass
class Run:
    id: str
    entity: str
    model: ModelInfo  # of the example
    opener: int  # the number of a record that it opened with
    ends: float  # event time
    activities: dict[str, Activity] = field(default_factory=dict)
    # One record of the main activity, and why it was flagged.
    example: Record = field(default_factory=dict)
    example_kind: str | None = None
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
        """The main activity, which names the alert, first."""

        def place(activity: Activity) -> tuple[float, float, str]:
            rank = KINDS[activity.kind].rank if KINDS[activity.kind].specific else math.inf
            return rank, -activity.total_score, activity.kind

        return sorted(self.activities.values(), key=place)

    @property
    def start(self) -> float:
        return min(activity.start for activity in self.activities.values())

    @property
    def last_clock(self) -> float:
        return max(activity.end for activity in self.activities.values())


class PackedRun:
    """A silent run in a tenth of the memory, with the fields that say when it next needs work."""

    def __init__(self, run: Run) -> None:
        self.id = run.id
        self.start, self.last_clock, self.ends = run.start, run.last_clock, run.ends
        self.heard, self.told, self.news = run.heard, run.told, run.news
        self.revisions, self.updates = run.revisions, run.updates
        self.closed, self.reopened = run.closed, run.reopened
        self._packed = zlib.compress(pickle.dumps(run), 1)  # never leaves this process

    def unpacked(self) -> Run:
        run: Run = pickle.loads(zlib.decompress(self._packed))
        return run
