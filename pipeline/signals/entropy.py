"""Entropy: the second paper's score, the HSMM's mean surprise at an entity's last states."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline import hsmm
from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.observations import Column, Observations, Rows


@dataclass(frozen=True)
class Durations:
    """The HSMM, whose symbols are the states that there were when it was trained."""

    hsmm: hsmm.Hsmm
    states: Integers  # ascending
    version: int  # the model that first had it; filters from another version start anew

    def symbols(self, states: Integers) -> Integers:
        """Each state's symbol, or -1 for a newer state."""
        places = np.searchsorted(self.states, states)
        return np.where(self.states.take(places, mode="clip") == states, places, -1)


def entropy_columns(hops: int, durations: Durations) -> list[Column]:
    return [
        Column("hsmm_version", "i8"),
        Column("surprises", "f4", (hops + 1,)),
        Column("filter", "f4", (durations.hsmm.filter_size,)),
    ]


def measure_entropy(
    durations: Durations, seen: Observations, states: Integers
) -> tuple[Floats, Floats]:
    """Each record's entropy, and the surprise of how long its entity has kept its hidden state."""
    (rows, slots, _), modelled = seen.entities, seen.modelled
    entropy, duration_surprise = np.zeros((2, len(slots)))
    restarts = _mark_version(*seen.entities, modelled, durations.version)[modelled]
    slots, symbols = slots[modelled], durations.symbols(states[modelled])
    surprise, duration_surprise[modelled] = hsmm.advance(
        durations.hsmm, rows["filter"], slots, symbols, restarts
    )
    entropy[modelled] = _window_means(rows["surprises"], slots, restarts, surprise)
    return entropy, duration_surprise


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
