"""Dwell: how many records in a row an entity has stayed in one state."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.activity import Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import Advice, Signal, count_strength
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)

LEAST_CEILING = 10  # records; any state may have a streak this long
# A streak must reach this power of its state's ceiling, or the lower one in a strange state.
POWER, STRANGE_POWER = 1.75, 1.25
STRANGE = 2.2  # ln(1 + isolation), at an isolation of 8; a state is fully strange 1 above it
FLOOD = 1000  # records; an unusual stay this long is never learned or excused

_REMARK = "in an unusually long streak of the same traffic"
STREAK = Kind("streak", 50, lambda activity: f"{activity.connections}, {_REMARK}", remark=_REMARK)


class Measures(NamedTuple):
    dwell: Floats  # this record included; 0 if it is not modelled
    dwell_isolation: Floats
    chatter: Flags  # housekeeping, which is all that an idle machine sends


@dataclass(frozen=True)
class Dwell(Signal[Measures]):
    name = "dwell"
    kind = STREAK
    measures = Measures
    of_states = True
    published = ("dwell",)
    finding = "flood"

    ceilings: PerState = ZEROS

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("dwell", "i8")])]

    def measure(self, seen: Observations) -> Measures:
        rows, slots, _ = seen.entities
        stays = seen.window[:, -2] == seen.state
        return Measures(
            _count(rows, slots, stays, seen.modelled),
            seen.records["isolation"].to_numpy(),
            seen.housekeeping,
        )

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("dwell")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        ceiling = np.maximum(self.ceilings[traits.context], LEAST_CEILING)
        strange = np.clip(np.log1p(measured.dwell_isolation) - STRANGE, 0, 1)
        power: Floats = POWER + (STRANGE_POWER - POWER) * strange
        return count_strength(measured.dwell, ceiling) / power * ~measured.chatter

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        flood = (measured.dwell >= FLOOD) & (evidence > 1 / POWER)
        return Advice(withheld=flood, inexcusable=flood)


@compiled
def _count(entities: Rows, slots: Integers, stays: Flags, modelled: Flags) -> Floats:
    dwells = np.zeros(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        if modelled[record]:
            entity["dwell"] = 1 + (entity["dwell"] if stays[record] else 0)
            dwells[record] = entity["dwell"]
    return dwells
