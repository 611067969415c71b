"""Entropy: the second paper's score, the HSMM's mean surprise at an entity's last states."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline import hsmm
from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.interface import Signal
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
)
from pipeline.signals.order import ORDER


class Measures(NamedTuple):
    entropy: Floats
    duration_surprise: Floats


@dataclass(frozen=True)
class Entropy(Signal[Measures]):
    name = "entropy"
    kind = ORDER
    measures = Measures
    published = Measures._fields
    judges = False  # it finds no incident that other signals miss

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        columns = [
            Column("hsmm_version", "i8"),
            Column("surprises", "f4", (model.hops + 1,)),
            Column("filter", "f4", (model.durations.hsmm.filter_size,)),
        ]
        return [State(ENTITIES, columns)]

    def measure(self, seen: Observations) -> Measures:
        durations, (rows, slots, _) = seen.model.durations, seen.entities
        modelled, (entropy, duration_surprise) = seen.modelled, np.zeros((2, len(slots)))
        restarts = _mark_version(*seen.entities, modelled, durations.version)[modelled]
        slots, symbols = slots[modelled], durations.symbols(seen.state[modelled])
        surprise, duration_surprise[modelled] = hsmm.advance(
            durations.hsmm, rows["filter"], slots, symbols, restarts
        )
        entropy[modelled] = _window_means(rows["surprises"], slots, restarts, surprise)
        return Measures(entropy, duration_surprise)


@compiled
def _mark_version(
    entities: Rows, slots: Integers, fresh: Flags, modelled: Flags, version: int
) -> Flags:
    """Which records must start their entity's filter anew, as the first under this HSMM."""
    restarts = np.empty(len(slots), np.bool_)
    for record in range(len(slots)):
        entity = entities[slots[record]]
        restarts[record] = fresh[record] or entity["hsmm_version"] != version
        entity["hsmm_version"] = -1 if restarts[record] and not modelled[record] else version
    return restarts


@compiled
def _window_means(
    windows: NDArray[np.float32], slots: Integers, restarts: Flags, surprises: Floats
) -> Floats:
    """The average information entropy of each entity's last states, or of as many as it has."""
    length = windows.shape[1]
    means = np.empty(len(slots))
    for record in range(len(slots)):
        window = windows[slots[record]]
        total, count = 0.0, 1
        for place in range(length - 1):
            window[place] = -1 if restarts[record] else window[place + 1]
            if window[place] >= 0:
                total, count = total + window[place], count + 1
        window[length - 1] = max(surprises[record], 0.0)
        means[record] = (total + window[length - 1]) / count
    return means
