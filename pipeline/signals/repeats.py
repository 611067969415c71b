"""Repeats: how often lately an entity has sent, on one port, a record that fits no context."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import mix
from pipeline.signals.baselines import Training
from pipeline.signals.interface import SLACK, Advice, Signal, count_strength
from pipeline.signals.novelty import NOVEL
from pipeline.signals.observations import (
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)

TABLE, ROWS_PER_SHARD = "repeats", 2048  # by entity, port, and peer if it answers
FADING_SECONDS = 3600.0
LEAST = 40  # one odd session makes a dozen
INSISTENT = 3  # repeats


class Measures(NamedTuple):
    repeats: Floats


@dataclass(frozen=True)
class Repeats(Signal[Measures]):
    name = "repeats"
    kind = NOVEL
    measures = Measures
    of_states = True
    published = Measures._fields
    finding = "outlier"
    needs_hosts = True

    ceiling: float = 0.0

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(TABLE, [Column("repeats", "f4"), Column("last", "f8")], ROWS_PER_SHARD)]

    def measure(self, seen: Observations) -> Measures:
        unfit = seen.records["distance"].to_numpy() > seen.model.phi
        # Browsing is odd with many peers at once, so what is answered is counted for each peer.
        whose = np.where(seen.unanswered, seen.key, seen.peer)[unfit]
        claimed = seen.claim(TABLE, mix(whose, seen.port[unfit]), seen.shard[unfit])
        repeats = np.zeros(len(unfit))
        repeats[unfit] = _count(*claimed, seen.clock[unfit])
        return Measures(repeats)

    def fit(self, training: Training) -> Self:
        return replace(self, ceiling=training.ceiling(pl.col("repeats")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        return count_strength(measured.repeats, max(SLACK * self.ceiling, LEAST))

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        # Skip repeated outliers, or an attack's early records could create a context.
        return Advice(unsampled=measured.repeats > INSISTENT)


@compiled
def _count(rows: Rows, slots: Integers, fresh: Flags, clocks: Floats) -> Floats:
    """A fading count of the records that share a row."""
    repeats = np.empty(len(slots))
    for record in range(len(slots)):
        row, clock = rows[slots[record]], clocks[record]
        kept = 0.0 if fresh[record] else row["repeats"]
        row["repeats"] = 1 + kept * math.exp(-abs(clock - row["last"]) / FADING_SECONDS)
        row["last"] = clock
        repeats[record] = row["repeats"]
    return repeats
