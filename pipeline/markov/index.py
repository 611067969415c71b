"""A hash table from integers to their positions, for whole arrays at a time.

Scoring a window takes twenty look-ups, and a binary search for each would be most of its cost.
"""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Integers
from pipeline.compiled import compiled, compiled_part

ABSENT = -1
GOLDEN = 0x61C8864680B583EB  # 2**64 / phi**2: multiplying by it scatters neighbouring keys


class Index:
    def __init__(self, keys: Integers) -> None:
        """`keys` are distinct."""
        buckets = 4 << len(keys).bit_length()
        self._table = np.full((buckets, 2), ABSENT, np.int64)  # key, position
        _insert(self._table, keys)

    def find(self, keys: ArrayLike) -> Integers:
        """The position of each key, or ABSENT, in the shape of `keys`."""
        wanted = np.asarray(keys, np.int64)
        positions = np.empty(wanted.shape, np.int64)
        _find(self._table, wanted.ravel(), positions.ravel())
        return positions


@compiled_part
def _bucket(table: Integers, key: int) -> int:
    """The bucket that holds `key`, or the free one where it belongs."""
    mask = len(table) - 1
    bucket = ((key ^ key >> 32) * GOLDEN >> 32) & mask
    while table[bucket, 0] != key and table[bucket, 1] != ABSENT:
        bucket = (bucket + 1) & mask
    return bucket


@compiled
def _insert(table: Integers, keys: Integers) -> None:
    for position in range(len(keys)):
        bucket = _bucket(table, keys[position])
        table[bucket, 0] = keys[position]
        table[bucket, 1] = position


@compiled
def _find(table: Integers, keys: Integers, positions: Integers) -> None:
    for at in range(len(keys)):
        positions[at] = table[_bucket(table, keys[at]), 1]
