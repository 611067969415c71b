"""Facts by key, and the sums over rows that they come from.

A new memory of relations is indexed after every few thousand records, and most of its groups have
one or two rows. Polars takes ten times as long over those as these passes do.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys

Values = NDArray[Any]


class Lookup:
    """Given a key for each row, it gives each distinct key a place, and holds columns by place.

    A key that is absent has the place -1, and 0 in every column.
    """

    def __init__(self, keys: Keys) -> None:
        self._buckets = np.full(2 ** (2 * len(keys)).bit_length(), -1, np.int32)
        self._keys, self.places = _insert(self._buckets, np.array(keys, np.uint64))  # of each row
        self._columns: dict[str, Values] = {}

    def holding(self, **columns: Values) -> Self:
        for name, values in columns.items():
            self._columns[name] = np.append(values, np.zeros(1, values.dtype))
        return self

    def forget_rows(self) -> None:
        """Once its columns are made, only the keys are needed."""
        self.places = self.places[:0].copy()

    def find(self, keys: Keys) -> Integers:
        return _find(self._buckets, self._keys, np.array(keys, np.uint64))

    def __getitem__(self, name: str) -> Values:
        return self._columns[name]

    # The rest take a value for each row, and give one for each key.

    def total(self, values: Values) -> Floats:
        return np.bincount(self.places, values, len(self._keys)).astype(np.float64, copy=False)

    def count(self, marked: Flags) -> Integers:
        return _count(self.places, marked, len(self._keys))

    def any(self, marked: Flags) -> Flags:
        return self.count(marked) > 0

    def lowest(self, values: Floats) -> Floats:
        found = np.full(len(self._keys), np.inf)
        np.minimum.at(found, self.places, values)
        return found

    def highest(self, values: Values, marked: Flags, nth: int = 1) -> Values:
        """Each key's `nth` highest marked value above 0, or 0 if it has fewer."""
        rows = np.flatnonzero(marked & (values > 0))
        return _highest(self.places[rows], values[rows], len(self._keys), nth)

    def one_of_each(self, marked: Flags) -> Flags:
        """Keep the mark on only the first marked row of each key."""
        return _first_of_each(self.places, marked, len(self._keys))


@compiled
def _bucket(buckets: NDArray[np.int32], keys: Keys, key: np.uint64) -> int:
    """Where the key is or would be, by linear probing. At least half of the buckets are empty."""
    last = len(buckets) - 1
    bucket = int(np.int64(key >> np.uint64(1))) & last
    while buckets[bucket] >= 0 and keys[buckets[bucket]] != key:
        bucket = (bucket + 1) & last
    return bucket


@compiled
def _insert(buckets: NDArray[np.int32], keys: Keys) -> tuple[Keys, Integers]:
    distinct, places, count = np.empty_like(keys), np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        bucket = _bucket(buckets, distinct, keys[row])
        if buckets[bucket] < 0:
            buckets[bucket], distinct[count] = count, keys[row]
            count += 1
        places[row] = buckets[bucket]
    return distinct[:count].copy(), places


@compiled
def _find(buckets: NDArray[np.int32], keys: Keys, wanted: Keys) -> Integers:
    places = np.empty(len(wanted), np.int64)
    for row in range(len(wanted)):
        places[row] = buckets[_bucket(buckets, keys, wanted[row])]
    return places


@compiled
def _count(places: Integers, marked: Flags, keys: int) -> Integers:
    counts = np.zeros(keys, np.int64)
    for row in range(len(places)):
        counts[places[row]] += marked[row]
    return counts


@compiled
def _first_of_each(places: Integers, marked: Flags, keys: int) -> Flags:
    first, seen = np.empty(len(places), np.bool_), np.zeros(keys, np.bool_)
    for row in range(len(places)):
        first[row] = marked[row] & ~seen[places[row]]
        seen[places[row]] |= marked[row]
    return first


@compiled
def _highest(places: Integers, values: Values, keys: int, nth: int) -> Values:
    starts, count = np.full(keys, -1, np.int32), 0
    best = np.zeros(min(len(places), keys) * nth, values.dtype)  # each key's, in rising order
    found = np.zeros(keys, values.dtype)
    for row in range(len(places)):
        place, value = places[row], values[row]
        if starts[place] < 0:
            starts[place], count = count, count + nth
        at = lowest = starts[place]
        if value > best[lowest]:
            while at < lowest + nth - 1 and best[at + 1] < value:
                best[at] = best[at + 1]
                at += 1
            best[at] = value
            found[place] = best[lowest]
    return found
