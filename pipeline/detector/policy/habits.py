"""Habits: what one entity does on one port, and how a new one stops alerting.

A habit that was suspect on three days, and never looked like a flood or a scan, is excused from
the fourth day on: for that entity, on that port, and only as far as its mildest of those days.
"""

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import mix
from pipeline.signals.observations import Column, Observations, Rows, State

PROBATION_DAYS = 3
NEXT_DAY = 20 * 3600.0  # seconds: the same hour tomorrow, or a little earlier
FORGOTTEN = 30 * 86_400.0  # seconds without use
SLACK = 1.0  # an excuse reaches this far beyond what it was earned for
EXCUSED_BY = 0.5  # an excused record ends this far short of being suspect

HABITS = State(
    "habits",  # by entity and port
    [
        Column("days", "u1"),  # of probation, today included
        Column("last", "f8"),
        Column("day_began", "f8"),
        Column("today", "f4"),  # the highest severity
        Column("mildest", "f4"),  # the lowest of the earlier days' highest
        Column("excused", "f4"),  # up to this severity
    ],
    rows_per_shard=2048,
)


def excuses(
    seen: Observations, which: Flags, excess: Floats, severity: Floats, hostile: Flags
) -> Floats:
    """What to take off each record's score. `excess` is how far that is past being suspect."""
    claimed = seen.claim(HABITS.table, mix(seen.key[which], seen.port[which]), seen.shard[which])
    severities = excess[which] + severity[which]
    granted = _grant(*claimed, seen.clock[which], severities, hostile[which], seen.learning)
    amounts = np.zeros(len(which))
    amounts[which] = (excess[which] + EXCUSED_BY) * granted
    return amounts


@compiled
def _grant(
    habits: Rows,
    slots: Integers,
    fresh: Flags,
    clocks: Floats,
    severities: Floats,
    hostile: Flags,
    learning: bool,
) -> Flags:
    """Which of these suspect records are excused. A severity is positive."""
    excused = np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        habit, clock, severity = habits[slots[record]], clocks[record], severities[record]
        if fresh[record] or abs(clock - habit["last"]) > FORGOTTEN:
            habit["days"] = habit["excused"] = 0
        habit["last"] = clock
        if hostile[record]:
            habit["days"] = 0
            continue
        if learning and severity > habit["excused"]:
            if habit["days"] == 0 or abs(clock - habit["day_began"]) >= NEXT_DAY:
                habit["mildest"] = (
                    min(habit["mildest"], habit["today"]) if habit["days"] else np.inf
                )
                habit["days"] += 1
                habit["day_began"], habit["today"] = clock, 0
            habit["today"] = max(habit["today"], severity)
            if habit["days"] > PROBATION_DAYS:
                habit["excused"], habit["days"] = habit["mildest"] + SLACK, 0
        excused[record] = severity <= habit["excused"]
    return excused
