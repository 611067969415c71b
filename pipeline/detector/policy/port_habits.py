"""Excuses that entities earned for a whole port under format 1, which knew no peers.

Each holds for as long as it is used. New ones belong to a relation: see `relations.habits`.
"""

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import mix
from pipeline.signals.observations import Column, Observations, Rows, State

PORT_HABITS = State("habits", [Column("last", "f8"), Column("excused", "f4")], 2048)
FORGOTTEN = 30 * 86_400.0  # seconds without use


def excused_on_port(seen: Observations, asking: Flags) -> Flags:
    """Which of the `asking` records have such an excuse."""
    keys = mix(seen.key[asking], seen.port[asking])
    excused = np.zeros(len(asking), bool)
    excused[asking] = _use(
        *seen.claim(PORT_HABITS.table, keys, seen.shard[asking]), seen.clock[asking]
    )
    return excused


@compiled
def _use(habits: Rows, slots: Integers, fresh: Flags, clocks: Floats) -> Flags:
    excused = np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        habit = habits[slots[record]]
        if fresh[record] or abs(clocks[record] - habit["last"]) > FORGOTTEN:
            habit["excused"] = 0
        habit["last"], excused[record] = clocks[record], habit["excused"] > 0
    return excused
