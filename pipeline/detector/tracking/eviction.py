"""Which row of a full table gives way. These kernels work on a table's bookkeeping columns.

A shard's clock counts the keys that it has taken in, so a *turn* of as many keys as it has rows is
how long a row lasts if nothing protects it. Each row is protected for some turns after its last
use, and the row whose protection ended first gives way. Only the keys and their order decide, so
where batches are cut changes nothing.

On a busy proxy a turn is shorter than a beacon's period, and the beacon's row is gone before the
second beat. So each place remembers the last few keys that it held, and one that returns is
protected for long.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.compiled import compiled, compiled_part, prefetch
from pipeline.keys import Keys
from pipeline.signals.observations import Column

PROBES = 16  # places that a key may take
REMEMBERED = 7  # earlier keys of each place, by 32 of their bits
MAX_FOR_USES = 8  # Each use earns a turn of protection, up to this many.
FOR_RETURNING = 64  # turns for a key that is notable, or that returns after being evicted
FOR_INTERVALS = 4  # A key is also protected for this many times the interval between its uses.
MAX_TURNS = 255
NEVER = 2**63 - 1  # on a shard's clock
# A table is far larger than the cache, so a later key's places are asked for early.
AHEAD, FIRST_PROBES = 6, 3  # keys; and the places that will do while its shard has room

BOOKKEEPING = (
    Column("key", "u8"),
    Column("used", "i8"),  # the shard's clock at its last use
    Column("earlier_keys", "u4", (REMEMBERED,)),
    Column("hits", "u1"),  # its turns of protection; 0 for an empty row
)
Turns = NDArray[np.uint8]


@compiled
def claim(
    stored: Keys,
    used: Integers,
    earlier: NDArray[np.uint32],
    turns: Turns,
    clocks: Integers,
    starts: Integers,
    size: int,
    keys: Keys,
    shards: NDArray[np.uint8],
    notable: Flags,
) -> tuple[Integers, Flags, Flags]:
    """Return each key's slot, whether it was absent, and whether that was for an eviction.

    A shard has `size` rows, from its place in `starts` on.
    """
    slots = np.empty(len(keys), np.int64)
    fresh, returned = np.zeros(len(keys), np.bool_), np.zeros(len(keys), np.bool_)
    for record in range(len(keys)):
        ahead = min(record + AHEAD, len(keys) - 1)
        soon = _first_place(keys[ahead], starts[shards[ahead]], size)
        full = clocks[shards[ahead]] > size
        for place in range(soon, soon + (PROBES if full else FIRST_PROBES)):
            prefetch(stored.ctypes.data + place * stored.strides[0])
        key, shard = keys[record], shards[record]
        first = _first_place(key, starts[shard], size)
        slot = slots[record] = _place(stored, used, turns, first, size, key)
        if turns[slot] and stored[slot] == key:
            intervals = FOR_INTERVALS * (clocks[shard] - used[slot]) // size
            earned = max(turns[slot], min(turns[slot] + 1, MAX_FOR_USES), intervals)
        else:
            if turns[slot]:
                matches = 0
                for place in _probed(first):
                    for nth in range(REMEMBERED):
                        matches += earlier[place, nth] == np.uint32(key)
                returned[record] = matches > 0
                # Not the oldest but any, so that a few keys are remembered for much longer.
                earlier[slot, np.uint32(key) % REMEMBERED] = np.uint32(stored[slot])
            clocks[shard] += 1
            fresh[record], stored[slot], earned = True, key, 1
        if returned[record] or notable[record]:
            earned = max(earned, FOR_RETURNING)
        turns[slot], used[slot] = min(earned, MAX_TURNS), clocks[shard]
    return slots, fresh, returned


@compiled
def reinsert(
    stored: Keys,
    used: Integers,
    turns: Turns,
    starts: Integers,
    size: int,
    keys: Keys,
    shards: Integers,
    their_used: Integers,
    their_turns: Turns,
) -> Integers:
    """A slot for each row of another table, or -1 where better protected ones leave no room."""
    slots = np.full(len(keys), -1)
    for row in range(len(keys)):
        key, first = keys[row], _first_place(keys[row], starts[shards[row]], size)
        slot = _place(stored, used, turns, first, size, key)
        longer = their_used[row] + their_turns[row] * size >= used[slot] + turns[slot] * size
        if not turns[slot] or stored[slot] == key or longer:
            stored[slot], used[slot], turns[slot] = key, their_used[row], their_turns[row]
            slots[row] = slot
    return slots


@compiled_part
def _first_place(key: np.uint64, start: int, size: int) -> int:
    if start < 0:
        raise ValueError("a record belongs to a shard that this table does not hold")
    return start + int(np.int64(key >> np.uint64(32))) % (size - PROBES)


@compiled_part
def _probed(first: int) -> range:
    """Unsigned, or each use as an index would check whether it counts from the end."""
    return range(np.uint64(first), np.uint64(first + PROBES))


@compiled_part
def _place(
    stored: Keys, used: Integers, turns: Turns, first: int, size: int, key: np.uint64
) -> int:
    """The key's own slot, or an empty one, or the one whose protection ends first."""
    chosen, soonest = first, NEVER
    for slot in _probed(first):
        if turns[slot] == 0 or stored[slot] == key:
            return int(np.int64(slot))
        ends = used[slot] + turns[slot] * size
        if ends < soonest:
            chosen, soonest = int(np.int64(slot)), ends
    return chosen
