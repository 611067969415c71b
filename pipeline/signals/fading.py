"""Sums that fade with time. Every count that a signal keeps is one of these."""

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.observations import Claimed, Column

LAST_USED = Column("last", "f8")  # what `silences` needs in a table


def fading_sums(
    claimed: Claimed, column: str, amounts: Floats | Flags, elapsed: Floats, seconds: float
) -> Floats:
    """Add each record's amount to its row's `column`, and return the sums as they then are.

    Before that, the column fades by the `elapsed` time: to 1/e in `seconds`.
    """
    rows, slots, fresh = claimed
    return _add(rows[column], slots, fresh, np.asarray(amounts, float), elapsed, seconds)


def distinct(silences: Floats, seconds: float) -> Floats:
    """The amounts that make a fading sum count each key once, however often it is used.

    A key adds only what its last use has faded by.
    """
    return -np.expm1(-silences / seconds)


def silences(claimed: Claimed, clocks: Floats) -> Floats:
    """The time since each record's row was last used, which is infinite for a new row."""
    rows, slots, fresh = claimed
    return _since(rows[LAST_USED.name], slots, fresh, clocks)


def spread_out(chosen: Flags, values: Floats) -> Floats:
    """The values of the chosen records, among zeros for the others."""
    everywhere = np.zeros(len(chosen))
    everywhere[chosen] = values
    return everywhere


@compiled
def _add(
    sums: NDArray[np.float32],
    slots: Integers,
    fresh: Flags,
    amounts: Floats,
    elapsed: Floats,
    seconds: float,
) -> Floats:
    found = np.empty(len(slots))
    for record in range(len(slots)):
        kept = 0.0 if fresh[record] else sums[slots[record]]
        if kept and elapsed[record]:
            kept *= np.exp(-elapsed[record] / seconds)
        sums[slots[record]] = kept + amounts[record]
        found[record] = sums[slots[record]]
    return found


@compiled
def _since(last: Floats, slots: Integers, fresh: Flags, clocks: Floats) -> Floats:
    found = np.empty(len(slots))
    for record in range(len(slots)):
        found[record] = np.inf if fresh[record] else abs(clocks[record] - last[slots[record]])
        last[slots[record]] = clocks[record]
    return found
