"""What all signals share: each entity's clock and last states, and each channel's last start."""

import math

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.markov import PADDING
from pipeline.signals.observations import (
    CHANNELS,
    ENTITIES,
    Column,
    Rows,
    State,
    Windows,
)

LATE = 3600.0  # seconds behind its entity's clock
LATE_IN_A_ROW = 4  # then it was the clock that was wrong

# In each of the 48 shards.
ENTITY_ROWS = 1400
CHANNEL_ROWS = 16_384


def state(hops: int) -> list[State]:
    clock = [Column("late", "u1"), Column("number", "i8"), Column("clock", "f8")]
    return [
        State(ENTITIES, [*clock, Column("window", "i4", (hops + 1,), PADDING)], ENTITY_ROWS),
        State(CHANNELS, [Column("last", "f8"), Column("connections", "u4")], CHANNEL_ROWS),
    ]


@compiled
def advance_clocks(
    entities: Rows, slots: Integers, fresh: Flags, times: Floats
) -> tuple[Integers, Floats, Floats]:
    """Return each record's number within its entity, the entity's clock, and how far that moved.

    A late record happens "now", and one from the future moves the clock only until a few sane
    ones have followed. Where `times` is NaN, a record lasts one second.
    """
    numbers = np.empty(len(slots), np.int64)
    clocks, elapsed = np.empty(len(slots)), np.zeros(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        number = 0 if fresh[record] else entity["number"] + 1
        time = float(number) if math.isnan(times[record]) else times[record]
        if fresh[record]:
            entity["clock"], entity["late"] = time, 0
        entity["late"] = entity["late"] + 1 if time < entity["clock"] - LATE else 0
        if time > entity["clock"] or entity["late"] >= LATE_IN_A_ROW:
            elapsed[record] = abs(time - entity["clock"])
            entity["clock"], entity["late"] = time, 0
        numbers[record] = entity["number"] = number
        clocks[record] = entity["clock"]
    return numbers, clocks, elapsed


@compiled
def slide(windows: Windows, slots: Integers, fresh: Flags, states: Integers) -> Windows:
    """Push each state into its entity's window, and return the window as it is then."""
    length = windows.shape[1]
    slid = np.empty((len(slots), length), windows.dtype)
    for record in range(len(slots)):
        window = windows[slots[record]]
        for place in range(length - 1):
            window[place] = PADDING if fresh[record] else window[place + 1]
            slid[record, place] = window[place]
        slid[record, length - 1] = window[length - 1] = states[record]
    return slid


@compiled
def count_connections(
    channels: Rows, slots: Integers, fresh: Flags, starts: Floats, opens: Flags
) -> tuple[Floats, Floats]:
    """Return the seconds since a connection last began on each record's channel, and how many it
    has had. The silence is infinite on a new channel, and 0 for a connection's later rows."""
    silent, counts = np.zeros(len(slots)), np.empty(len(slots))
    for record in range(len(slots)):
        channel = channels[slots[record]]
        if fresh[record]:
            channel["connections"], channel["last"] = 0, -np.inf
        if opens[record]:
            silent[record] = abs(starts[record] - channel["last"])
            channel["last"] = starts[record]
            channel["connections"] += 1
        counts[record] = channel["connections"]
    return silent, counts
