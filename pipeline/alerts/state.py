"""What the grouper keeps of one alert: all that it says, and when it was last published."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.alerts.chain import HostChain
from pipeline.alerts.members import EARLIEST, MANY_HOSTS, Members
from pipeline.alerts.series import Series
from pipeline.alerts.summaries import Summary
from pipeline.durations import HOUR
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Activity, Record, own_address
from pipeline.records.kinds import kind_of

Status = Literal["open", "update", "close"]

LONG_CHAIN = 3  # A chain of this many hops names its alert, whatever else its hosts did.
ROLLOUT_PAUSE = 4 * HOUR  # seconds without a new host, after which a change is over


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


@dataclass(frozen=True)
class Stage:
    """One step of an intrusion."""

    kind: str
    finding: Record
    start: float
    message: str
    alert: str | None  # the id of the step's own alert, if it was strong enough for one

    @property
    def address(self) -> str:
        return own_address(self.finding)


@dataclass
class AlertState:
    """The names of these fields are stored, so renaming one takes a migration."""

    id: str
    entity: str  # the entity whose record opened the alert
    model: ModelInfo  # the version that flagged `example`
    opener: int  # the number of the record that opened the alert
    ends: float  # the event time at which the alert closes if nothing follows
    activities: dict[str, Activity] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)  # by kind
    # One record of the main activity, and why it was flagged.
    example: Record = field(default_factory=dict)
    example_kind: str | None = None
    explanation: dict[str, Any] = field(default_factory=dict)
    backlog: bool = False

    members: Members = field(default_factory=Members)
    chain: HostChain | None = None
    stages: list[Stage] = field(default_factory=list)  # if it is an intrusion
    crowd_nats: float = 0.0  # what its hosts add to each other's score
    stage_nats: float = 0.0  # what its other stages add to the strongest
    threshold: float = 1.0  # the score that the budget demanded when the alert opened
    faded: str | None = None  # why it is no longer flagged, though it goes on
    storm: bool = False  # it stands for the alerts of its kind that came too fast
    merged_into: str | None = None
    linked: list[str] = field(default_factory=list)

    heard: float = 0.0  # when its last record arrived, on the wall clock
    told: float = 0.0  # when its last revision was made, on the wall clock
    told_clock: float = 0.0  # the latest event time in that revision
    told_gist: str = ""  # the kind, level and size in that revision; see `revisions._gist`
    revisions: int = 0
    updates: int = 0  # revisions since its kind, level or size last changed
    news: bool = False  # whether records have arrived since its last revision
    closed: bool = False
    reopened: bool = False

    def extend(self, part: Summary) -> None:
        self.ends = max(self.ends, part.ends)
        self._add(part.activity, part.series)
        self.members.merge(part.members)
        self.faded = None

    def backdate(self, finding: Record) -> None:
        """Count what a finding did before it was flagged."""
        if activity := self.activities.get(finding["kind"]):
            earlier = max(finding["connections"] - 1, 0)
            activity.records += earlier
            activity.overlap += earlier
            activity.start = min(activity.start, finding["since"])
            self.members.backdate(finding["host"], finding["since"])

    def replace_stages(self, parts: list[Summary], stages: list[Stage], nats: float) -> None:
        """Replace all that an intrusion says."""
        self.activities, self.series, self.members = {}, {}, Members()
        for part in parts:
            self.extend(part)
        self.stages, self.stage_nats = stages, nats
        self.entity, self.example = stages[0].finding["entity"], self.ranked[0].peak
        self.ends = self.last_clock + KINDS["intrusion"].quiet

    def absorb(self, other: "AlertState") -> None:
        """Take over all that another alert has found. Its parts are not copied."""
        self.ends = max(self.ends, other.ends)
        for kind, activity in other.activities.items():
            self._add(activity, other.series.get(kind))
        self.members.merge(other.members)
        self.take_chain(other.chain)
        self.crowd_nats = max(self.crowd_nats, other.crowd_nats)
        if other.example_kind == self.ranked[0].kind != self.example_kind:
            self.example, self.example_kind = other.example, other.example_kind
            self.explanation, self.model = other.explanation, other.model

    def take_chain(self, chain: HostChain | None) -> None:
        if chain and (self.chain is None or chain.strength > self.chain.strength):
            self.chain = chain

    @property
    def ranked(self) -> list[Activity]:
        """The activities, with the one that names the alert first."""
        long_chain = self.chain is not None and len(self.chain.steps) >= LONG_CHAIN

        def place(activity: Activity) -> tuple[bool, float, float, str]:
            leads = long_chain and activity.kind == "lateral"
            detail = 0 if self.stages else KINDS[activity.kind].detail
            return not leads, -detail, -activity.peak["score"], activity.kind

        return sorted(self.activities.values(), key=place)

    @property
    def records(self) -> int:
        """How many records the alert has. One that is evidence of several kinds counts once."""
        activities = self.activities.values()
        distinct = sum(activity.records - activity.overlap for activity in activities)
        return max(distinct, *(activity.records for activity in activities))

    @property
    def is_crowd(self) -> bool:
        """Whether several hosts do the same, as opposed to handing it on along a chain."""
        alone = len(self.chain.steps) + MANY_HOSTS if self.chain else 1
        return self.storm or (not self.stages and self.members.count > alone)

    @property
    def is_large_crowd(self) -> bool:
        return self.is_crowd and not self.storm and self.members.count >= MANY_HOSTS

    @property
    def is_change(self) -> bool:
        """Whether many hosts do the same thing and none of it is an attack, as in a rollout."""
        if not self.is_large_crowd or "outage" in self.activities:
            return False
        return not any(KINDS[each.kind].is_attack(each) for each in self.activities.values())

    @property
    def hosts(self) -> list[str]:
        """The ids of the alert's devices, in the order in which they took part."""
        hops = self.chain.findings if self.chain else [stage.finding for stage in self.stages]
        ends = ("host", "peer") if self.chain else ("host",)
        along = (finding[end] for finding in hops for end in ends)
        return list(dict.fromkeys([*along, *(member.host for member in self.members.earliest)]))

    @property
    def addresses(self) -> list[str]:
        """The addresses that its hosts had during the alert, beginning with the first host's."""
        along = self.chain.hosts if self.chain else [stage.address for stage in self.stages]
        first = (member.ip or member.host for member in self.members.earliest)
        later = (address for each in self.ranked for address in each.addresses)
        return list(dict.fromkeys([*along, *first, *later]))[:EARLIEST]

    @property
    def linking_hosts(self) -> list[str]:
        """The hosts through which it is linked to other alerts. A crowd says little about each."""
        return [] if self.merged_into or self.storm or self.is_change else self.hosts

    @property
    def began(self) -> float:
        """When its first record was logged."""
        return float(min(activity.first["clock"] for activity in self.activities.values()))

    @property
    def start(self) -> float:
        earlier = (member.time for member in self.members.earliest[:1])
        return min(*earlier, *(activity.start for activity in self.activities.values()), math.inf)

    @property
    def last_clock(self) -> float:
        return max(activity.end for activity in self.activities.values())

    @property
    def closes(self) -> float:
        """The event time at which the alert closes if nothing follows.

        A change is over once no more hosts take it up.
        """
        return self.members.latest + ROLLOUT_PAUSE if self.is_change else self.ends

    def _add(self, activity: Activity, series: Series | None) -> None:
        kind = activity.kind
        if known := self.activities.get(kind):
            known.merge(activity)
        else:
            self.activities[kind] = activity
        if series:
            self.series[kind] = self.series[kind] + series if kind in self.series else series
