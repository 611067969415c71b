"""Habits: what one entity does on one port, and how a new one stops alerting.

A habit that was suspect on three days, and never looked like a flood or a scan, is excused from
the fourth day on: for that entity, on that port, and only as far as its mildest of those days.
"""

from typing import Any

import numpy as np

from pipeline.compiled import compiled
from pipeline.detector.sequences import Flags, Floats, Integers
from pipeline.detector.table import Rows

PROBATION_DAYS = 3
NEXT_DAY = 20 * 3600.0  # seconds: the same hour tomorrow, or a little earlier
FORGOTTEN = 30 * 86_400.0  # seconds without use
SLACK = 0.5  # an excuse reaches this far beyond what it was earned for
MAX_EXCUSE = 4.0

HABIT_FIELDS: list[Any] = [
    ("days", "u1"),  # of probation, today included
    ("last", "f8"),
    ("day_began", "f8"),
    ("today", "f4"),  # the excuse that today would have needed
    ("mildest", "f4"),  # the least that an earlier day needed
    ("excuse", "f4"),
]


@compiled
def grant_excuses(
    habits: Rows,
    slots: Integers,
    fresh: Flags,
    clocks: Floats,
    excesses: Floats,
    hostile: Flags,
    learning: bool,
) -> Floats:
    """Return what is taken off each suspect record's score.

    `excesses` says how much would have to go for it to be suspect no longer.
    """
    excuses = np.zeros(len(slots))
    for record in range(len(slots)):
        habit, clock, excess = habits[slots[record]], clocks[record], excesses[record]
        if fresh[record] or abs(clock - habit["last"]) > FORGOTTEN:
            habit["days"] = habit["excuse"] = 0
        habit["last"] = clock
        if hostile[record]:
            habit["days"] = 0
            continue
        if learning and excess > habit["excuse"]:
            if habit["days"] == 0 or abs(clock - habit["day_began"]) >= NEXT_DAY:
                habit["mildest"] = (
                    min(habit["mildest"], habit["today"]) if habit["days"] else np.inf
                )
                habit["days"] += 1
                habit["day_began"], habit["today"] = clock, 0
            habit["today"] = max(habit["today"], excess)
            if habit["days"] > PROBATION_DAYS:
                habit["excuse"], habit["days"] = min(habit["mildest"] + SLACK, MAX_EXCUSE), 0
        excuses[record] = min(habit["excuse"], excess + SLACK)
    return excuses
