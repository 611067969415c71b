"""One immutable version of the model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled
from pipeline.detector.model.baseline import Baseline
from pipeline.detector.policy.threshold import DAY, Calibration
from pipeline.detector.settings import DetectorSettings
from pipeline.keys import Keys
from pipeline.markov import PADDING, Chain, TrajectoryScorer, TransitionCounts
from pipeline.records.kinds import RecordKind, kind_of
from pipeline.relations import Familiarity, Relations
from pipeline.signals.observations import Durations, Windows
from pipeline.signals.registry import SIGNALS
from pipeline.states.contexts import Contexts
from pipeline.states.encoding import Encoding

HOP_CAP = 3.0  # nats; two sessions that overlap make two or three odd hops, and mean nothing
YOUNG_DAYS = 6.9  # a week of logs falls a little short of seven days


@dataclass(frozen=True)
class Finding:
    """Something in the training records that their owner should know about."""

    kind: str  # scan, flood, outlier or beacon
    entity: str
    records: int
    first: float  # seconds since the epoch, or a record's number where there is no time
    last: float
    peer: str | None = None
    port: int | None = None
    period: float | None = None  # seconds
    host: str | None = None  # KDD rows have none
    inbound: bool = False


@dataclass(frozen=True)
class Model:
    version: int
    settings: DetectorSettings
    encoding: Encoding
    contexts: Contexts
    merged: dict[int, int]  # a retired state -> the state that it is now part of
    next_state: int  # no id is ever used twice
    counts: TransitionCounts  # faded, and between today's states
    durations: Durations
    baseline: Baseline
    calibration: Calibration
    age: float  # seconds of traffic seen
    findings: list[Finding]
    relations: Relations = field(default_factory=Relations)
    trimmed: int = 0  # training records that were left out
    stale_states: bool = False  # they are of one-way flows, from before replies were turned round

    @property
    def sensor(self) -> str:
        return self.encoding.sensor

    @property
    def record_kind(self) -> RecordKind:
        return kind_of(self.sensor)

    @property
    def hops(self) -> int:
        return self.settings.hops

    @property
    def phi(self) -> float:
        """A record that is further than this from its context does not fit it."""
        return self.settings.phi

    @property
    def young(self) -> bool:
        return self.age < YOUNG_DAYS * DAY

    @cached_property
    def threshold(self) -> float:
        """For the selected score."""
        return self.calibration.threshold(self.settings.score, self.settings.budget)

    @cached_property
    def signal_thresholds(self) -> dict[str, float]:
        """A signal's evidence is its strength over its threshold."""
        if not self.record_kind.has_hosts:
            return self.calibration.row_thresholds(self.settings.budget)
        return self.calibration.signal_thresholds(self.settings.budget)

    @cached_property
    def silent_signals(self) -> frozenset[str]:
        """Those that the user ignores, that these records cannot feed or stale states mislead."""
        lacking = not self.record_kind.has_hosts
        unfed = (name for name, signal in SIGNALS.items() if signal.needs_hosts and lacking)
        misled = (n for n, signal in SIGNALS.items() if self.stale_states and signal.of_states)
        return frozenset((*self.settings.ignore, *unfed, *misled))

    @property
    def knows_relations(self) -> bool:
        """False while the baseline of relations is still being gathered."""
        return self.relations.ready(self.age)

    def familiarity(self, client: Keys, server: Keys, port: Keys, clock: Floats) -> Familiarity:
        return Familiarity(self.relations.index, self.knows_relations, client, server, port, clock)

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.counts)

    @cached_property
    def scorer(self) -> TrajectoryScorer:
        """Holds the search rows of this version, for the start states in use."""
        settings = self.settings
        return TrajectoryScorer(self.chain, settings.hops, settings.search_memory_mb << 20)

    @cached_property
    def hop_surprises(self) -> NDArray[np.float32]:
        """(contexts, contexts): ln(expected / seen) for each hop, were order irrelevant.

        It is positive for a hop that is rarer than its two states explain. One more on both
        sides bounds it by the data behind it: a hop between two rare states says nothing.
        """
        chain, ids = self.chain, self.contexts.ids
        expected = np.outer(chain.out_count(ids), chain.node_rarity(ids))
        seen = np.zeros_like(expected)
        seen[self.rows(self.counts.source), self.rows(self.counts.target)] = self.counts.count
        surprises: NDArray[np.float32] = np.log((expected + 1) / (seen + 1)).astype(np.float32)
        return np.minimum(surprises, HOP_CAP, out=surprises)

    def rows(self, states: NDArray[np.integer]) -> NDArray[np.int32]:
        """Where in `contexts` each state is now, or -1 for one that this version does not know."""
        return self._rows.take(states + 1, mode="clip")

    def window_rows(self, windows: Windows) -> Windows:
        """As `rows`, and a window is cut short behind a state that this version does not know."""
        return _window_rows(windows, self._rows)

    def current_windows(self, windows: Windows) -> Integers:
        """The same windows in the states of this version."""
        return np.append(self.contexts.ids, PADDING)[self.window_rows(windows)]

    def adjusted(self, given: DetectorSettings) -> Self:
        return replace(self, settings=self.settings.adjusted(given))

    @cached_property
    def _rows(self) -> NDArray[np.int32]:
        """By state + 1, with -1 at both ends."""
        rows = np.full(self.next_state + 2, -1, np.int32)
        rows[self.contexts.ids + 1] = np.arange(len(self.contexts))
        for retired, heir in self.merged.items():
            rows[retired + 1] = rows[heir + 1]
        return rows


@compiled
def _window_rows(windows: Windows, rows: NDArray[np.int32]) -> Windows:
    found = np.full(windows.shape, -1, np.int32)
    for record in range(len(windows)):
        for place in range(windows.shape[1] - 1, -1, -1):
            row = rows[min(windows[record, place] + 1, len(rows) - 1)]
            if row < 0:
                break
            found[record, place] = row
    return found
