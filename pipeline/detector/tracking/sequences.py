"""What all signals share: each entity's clock, and each channel's connections."""

import math

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import DAY, HOUR
from pipeline.signals.observations import (
    CHANNELS,
    ENTITIES,
    Column,
    Rows,
    State,
)

LATE = HOUR  # A record is late if it is this far behind its entity's clock.
LATE_IN_A_ROW = 4  # After this many late records in a row, the clock itself is taken to be wrong.

# A row that was evicted and is needed again costs detection if its table turns over this quickly.
QUICK_TURNOVER = HOUR  # seconds

# A channel that has been silent for longer than a long weekend begins anew.
RETURNS_WITHIN = 4 * DAY

TABLES = (
    State(ENTITIES, [Column("late", "u1"), Column("number", "i8"), Column("clock", "f8")], 1400),
    State(
        CHANNELS,
        [Column("first", "f8", default=np.inf), Column("last", "f8"), Column("connections", "u4")],
        rows_per_shard=16_384,
    ),
)


@compiled
def advance_clocks(
    entities: Rows, slots: Integers, fresh: Flags, returned: Flags, times: Floats
) -> tuple[Integers, Floats, Floats, int]:
    """Return each record's number within its entity, the entity's clock, how far that moved, and
    the count of costly evictions.

    A late record happens "now", and one from the future moves the clock only until a few sane
    ones have followed. Where `times` is NaN, a record lasts one second.
    """
    numbers = np.empty(len(slots), np.int64)
    clocks, elapsed = np.empty(len(slots)), np.zeros(len(slots))
    evicted = 0
    for record in range(len(slots)):
        entity = entities[slots[record]]
        evicted += returned[record] and abs(times[record] - entity["clock"]) < QUICK_TURNOVER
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
    return numbers, clocks, elapsed, evicted


@compiled
def count_connections(
    channels: Rows,
    slots: Integers,
    fresh: Flags,
    returned: Flags,
    starts: Floats,
    ends: Floats,
    opens: Flags,
) -> tuple[Floats, Floats, Floats, Floats, int]:
    """Return the first and the latest start on each record's channel, the silence that the record
    broke, the channel's connections, and the count of costly evictions. A new channel's silence is
    infinite.

    Sensors write a connection when it ends or times out, so it may come after one that began
    later. It then breaks no silence, and neither do a connection's later rows.
    """
    first, latest, silent, counts = np.zeros((4, len(slots)))
    evicted = 0
    for record in range(len(slots)):
        channel = channels[slots[record]]
        evicted += returned[record] and abs(starts[record] - channel["last"]) < QUICK_TURNOVER
        if fresh[record]:
            channel["last"] = -np.inf
        late = starts[record] < channel["last"] < ends[record] + LATE
        if (opens[record] and not late) or fresh[record]:
            silent[record] = abs(starts[record] - channel["last"])
            channel["last"] = starts[record]
        if silent[record] > RETURNS_WITHIN:
            channel["connections"], channel["first"] = 0, np.inf
        channel["connections"] += opens[record]
        first[record] = channel["first"] = min(channel["first"], starts[record])
        latest[record], counts[record] = channel["last"], channel["connections"]
    return first, latest, silent, counts, evicted
