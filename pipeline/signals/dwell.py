"""Dwell: how many records in a row an entity has stayed in one state."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.activity import Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import Advice, Signal, overshoot
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)

WEIGHT = 2.0
LEAST_CEILING = 10  # records; any state may have a streak this long
# A stay in a strange place counts sooner: from SHORT_STAY records on, whatever the ceiling.
STRANGE_WEIGHT, SHORT_STAY = 0.4, 5
STRANGE = 2.2  # ln(1 + isolation), at an isolation of 8
DWELL_CAP = 6.0  # a flood must outrank any single alien record
FLOOD = 1000  # records; an unusual stay this long is never learned or excused

_REMARK = "in an unusually long streak of the same traffic"
STREAK = Kind("streak", 50, lambda activity: f"{activity.connections}, {_REMARK}", remark=_REMARK)


class Measures(NamedTuple):
    dwell: Floats  # this record included
    dwell_isolation: Floats


@dataclass(frozen=True)
class Dwell(Signal[Measures]):
    name = "dwell"
    kind = STREAK
    measures = Measures
    published = ("dwell",)
    finding = "flood"

    ceilings: PerState = ZEROS

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("dwell", "i8")])]

    def measure(self, seen: Observations) -> Measures:
        rows, slots, fresh = seen.entities
        stays = ~fresh & (seen.window[:, -2] == seen.state)
        return Measures(_count(rows, slots, stays), seen.records["isolation"].to_numpy())

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("dwell")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        long_stay = WEIGHT * overshoot(measured.dwell, self.ceilings[traits.context], LEAST_CEILING)
        strange = STRANGE_WEIGHT * np.clip(np.log1p(measured.dwell_isolation) - STRANGE, 0, 1)
        strange_stay: Floats = strange * np.log(np.maximum(measured.dwell / SHORT_STAY, 1))
        return np.clip(long_stay + strange_stay, 0, DWELL_CAP)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        flood = (measured.dwell >= FLOOD) & (evidence > 0)
        return Advice(withheld=flood, inexcusable=flood)


@compiled
def _count(entities: Rows, slots: Integers, stays: Flags) -> Floats:
    dwells = np.empty(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        entity["dwell"] = entity["dwell"] + 1 if stays[record] else 1
        dwells[record] = entity["dwell"]
    return dwells
