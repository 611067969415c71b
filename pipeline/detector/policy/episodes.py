"""Episodes: runs of one entity's suspect records. An alert takes its id from its episode.

Flagged records reach the grouper from several scorers, out of order, so only `update` can say
where a run began.
"""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys, mix
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    Observations,
    Rows,
    State,
)

QUIET = 3600.0  # seconds without a suspect record that end an episode
QUIET_BEATS = 3  # or as many periods of a slow beacon
LONGEST = 86_400.0  # so that whatever goes on is reported again each day

EPISODES = State(ENTITIES, [Column("episode", "i8"), Column("began", "f8"), Column("ends", "f8")])


class Episodes(NamedTuple):
    ids: Keys  # 0 for a record that is in none
    ends: Floats  # if nothing follows


def episodes(seen: Observations, suspect: Flags, periods: Floats) -> Episodes:
    firsts, began, ends = _stamp(*seen.entities, suspect, seen.number, seen.clock, periods)
    return Episodes(mix(seen.key, firsts, began.view(np.int64)) * suspect, ends)


@compiled
def _stamp(
    entities: Rows,
    slots: Integers,
    fresh: Flags,
    suspect: Flags,
    numbers: Integers,
    clocks: Floats,
    periods: Floats,
) -> tuple[Integers, Floats, Floats]:
    """For each suspect record: the number and the clock of the record that began its episode,
    and the time at which the episode ends if nothing follows."""
    firsts, began, ends = np.zeros(len(slots), np.int64), np.zeros(len(slots)), np.zeros(len(slots))
    for record in range(len(slots)):
        entity, clock = entities[slots[record]], clocks[record]
        if fresh[record]:
            entity["began"] = entity["ends"] = -np.inf
        if not suspect[record]:
            continue
        if not entity["began"] <= clock <= entity["ends"]:
            entity["episode"], entity["began"], entity["ends"] = numbers[record], clock, clock
        quiet = clock + max(QUIET, QUIET_BEATS * periods[record])
        entity["ends"] = min(max(entity["ends"], quiet), entity["began"] + LONGEST)
        firsts[record], began[record] = entity["episode"], entity["began"]
        ends[record] = entity["ends"]
    return firsts, began, ends
