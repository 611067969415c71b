"""One immutable version of the model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.compiled import compiled
from pipeline.detector.model.baseline import Baseline
from pipeline.detector.policy.threshold import Calibration
from pipeline.detector.settings import DetectorSettings
from pipeline.durations import DAY
from pipeline.identity.zones import Zones
from pipeline.markov import PADDING, Chain, TrajectoryScorer, TransitionCounts
from pipeline.ranking.weights import NATS
from pipeline.records.kinds import RecordKind, kind_of
from pipeline.relations import Relations
from pipeline.signals.baselines import Ceilings
from pipeline.signals.entropy import Durations
from pipeline.signals.order import Windows
from pipeline.states.contexts import Contexts
from pipeline.states.encoding import Encoding

HOP_CAP = 3.0  # nats; two sessions that overlap make two or three odd hops, and mean nothing
YOUNG_DAYS = 6.9  # a week of logs falls a little short of seven days


@dataclass(frozen=True)
class Lead:
    """Something in the training records that their owner should know about."""

    kind: str
    host: str | None
    peer: str | None
    message: str
    score: float | None = None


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
    leads: list[Lead] = field(default_factory=list)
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
        """The threshold of the score that the settings select."""
        return self.calibration.threshold(self.settings.score, self.settings.budget)

    @cached_property
    def nats(self) -> float:
        """The evidence that makes a default score of 1."""
        return (
            NATS if self.record_kind.has_hosts else self.calibration.row_nats(self.settings.budget)
        )

    @cached_property
    def ignored(self) -> frozenset[str]:
        """The terms and kinds that the user ignores, or that stale states would mislead."""
        misled = ("novel", "streak", "order", "odd_state") if self.stale_states else ()
        return frozenset((*self.settings.ignore, *misled))

    @cached_property
    def zones(self) -> Zones:
        return Zones(self.settings.zones)

    @property
    def ceilings(self) -> Ceilings:
        return self.baseline.ceilings

    @property
    def knows_relations(self) -> bool:
        """False while the baseline of relations is still being gathered."""
        return self.relations.ready(self.age)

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
        """The rows of each window's states. A window is cut at a state that is unknown here."""
        return _window_rows(windows, self._rows)

    def current_windows(self, windows: Windows) -> Integers:
        """The same windows in the states of this version."""
        return np.append(self.contexts.ids, PADDING)[self.window_rows(windows)]

    def adjusted(self, given: DetectorSettings) -> Self:
        return replace(self, settings=self.settings.adjusted(given))

    @cached_property
    def _rows(self) -> NDArray[np.int32]:
        """The row of each state, at the index of its id plus 1. Both ends hold -1."""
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
