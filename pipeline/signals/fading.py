"""Counts for each entity that fade with its clock."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.observations import Observations


def recent_records(seen: Observations, column: str, weights: Floats, seconds: float) -> Floats:
    """Add each record's weight to the entity's `column`, which fades by 1/e in `seconds`.

    A record of weight 0 gets 0, whatever its entity's count.
    """
    rows, slots, fresh = seen.entities
    never = np.full(len(slots), np.inf)
    return _count(rows[column], slots, fresh, seen.elapsed, never, weights, seconds)


def distinct_channels(seen: Observations, column: str, weights: Floats, seconds: float) -> Floats:
    """As `recent_records`, but each channel counts once."""
    rows, slots, fresh = seen.entities
    return _count(rows[column], slots, fresh, seen.elapsed, seen.silence, weights, seconds)


@compiled
def _count(
    sums: NDArray[np.float32],
    slots: Integers,
    fresh: Flags,
    elapsed: Floats,
    silences: Floats,
    weights: Floats,
    seconds: float,
) -> Floats:
    counts = np.zeros(len(slots))
    for record in range(len(slots)):
        slot = slots[record]
        if fresh[record]:
            sums[slot] = 0
        elif sums[slot]:
            sums[slot] *= math.exp(-elapsed[record] / seconds)
        if weights[record]:
            # Add only what this channel's last connection has faded by, so that it counts once.
            sums[slot] -= weights[record] * math.expm1(-silences[record] / seconds)
            counts[record] = sums[slot]
    return counts
