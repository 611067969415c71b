"""Order: how improbable a trajectory is, apart from how rare its states are.

On real networks one improbable stretch is common, so it takes several within an hour.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.compiled import compiled
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.baselines import Training
from pipeline.signals.fading import recent_records
from pipeline.signals.interface import Signal, count_strength
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    State,
    Traits,
    Windows,
)

LEAST_LEVEL = 7  # nats; two or three odd hops come of sessions that overlap
BEYOND = 4  # nats above the ordinary level: one more odd hop, and a little
STRETCHES, FADING_SECONDS = 6, 3600.0


def _sentence(activity: Activity) -> str:
    return f"{activity.connections}, in an order that is improbable on this network"


ORDER = Kind("order", 60, _sentence, remark="in an improbable order")


class Measures(NamedTuple):
    order: Floats
    odd_stretches: Floats  # lately, this one included


@dataclass(frozen=True)
class Order(Signal[Measures]):
    name = "order"
    kind = ORDER
    measures = Measures
    of_states = True
    published = ("order",)

    level: float = 0.0

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("odd_stretches", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        model = seen.model
        order = order_surprise(model.window_rows(seen.window), model.hop_surprises)
        odd = order > self._limit
        return Measures(
            order, recent_records(seen, "odd_stretches", odd.astype(float), FADING_SECONDS)
        )

    def fit(self, training: Training) -> Self:
        return replace(self, level=training.rare_level(pl.col("order")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        persistence = count_strength(np.maximum(measured.odd_stretches, 1), STRETCHES)
        return np.minimum(measured.order / self._limit, persistence)

    @property
    def _limit(self) -> float:
        return max(self.level, LEAST_LEVEL) + BEYOND


@compiled
def order_surprise(rows: Windows, hop_surprises: NDArray[np.float32]) -> Floats:
    """The trajectory probability (equation 6) against that of the same states in any order.

    In nats, for the most surprising stretch that ends with the last hop, and 0 if that hop is
    ordinary, so that a host is not blamed for k records after one odd step. Staying in a state is
    left to dwell, and a hop that is repeated counts once.
    """
    last = rows.shape[1] - 1
    surprises = np.zeros(len(rows))
    for record in range(len(rows)):
        window, total = rows[record], 0.0
        for place in range(last, 0, -1):
            source, target = window[place - 1], window[place]
            if source < 0:
                break
            counted = source == target
            for later in range(place, last):
                counted |= window[later] == source and window[later + 1] == target
            if not counted:
                total += hop_surprises[source, target]
            if place == last and total <= 0:
                break
            surprises[record] = max(surprises[record], total)
    return surprises
