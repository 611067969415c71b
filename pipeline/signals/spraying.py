"""Spraying: many outside addresses each try a login a few times, so that none has a high pace."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import polars as pl

from pipeline.arrays import Floats
from pipeline.signals.baselines import Training
from pipeline.signals.fading import distinct_channels
from pipeline.signals.fan_out import SCAN
from pipeline.signals.interface import SLACK, Signal, count_strength
from pipeline.signals.observations import ENTITIES, Column, ModelView, Observations, State, Traits

FADING_SECONDS = 4 * 3600.0
LEAST = 15  # sources
FAILED_LOGIN_BYTES = 20_000  # at most, from the server: a session that got in receives more


class Measures(NamedTuple):
    spraying: Floats


@dataclass(frozen=True)
class Spraying(Signal[Measures]):
    name = "spraying"
    kind = SCAN
    measures = Measures
    quoted = Measures._fields
    hostile = needs_hosts = True

    ceiling: float = 0.0  # an open login port is tried all day

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("spraying", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        tried = seen.inbound & seen.login & seen.opens & ~seen.unanswered
        tried &= seen.received <= FAILED_LOGIN_BYTES
        return Measures(distinct_channels(seen, "spraying", tried.astype(float), FADING_SECONDS))

    def fit(self, training: Training) -> Self:
        return replace(self, ceiling=training.ceiling(pl.col("spraying")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        limit = max(SLACK * self.ceiling, LEAST)
        return count_strength(measured.spraying, limit) * traits.familiar.ready
