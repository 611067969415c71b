"""Rows grouped by their keys, with sums over each group and facts by key.

Most groups here have one or two rows. Polars takes ten times as long over those as these passes
do, and NumPy's `unique` has to sort.
"""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled, compiled_part, prefetch
from pipeline.keys import Keys, text_keys

Values = NDArray[Any]
AHEAD = 12  # rows


class Lookup:
    """Given a key for each row, it gives each distinct key a place, and holds columns by place.

    A key that is absent has the place -1, and 0 in every column.
    """

    def __init__(self, keys: Keys) -> None:
        self._buckets = np.full(2 ** (2 * len(keys)).bit_length(), -1, np.int32)
        # The first row that has each key, and the place of each row's key.
        self._keys, self.firsts, self.places = _insert(self._buckets, _plain(keys))
        self._columns: dict[str, Values] = {}

    def holding(self, **columns: Values) -> Self:
        for name, values in columns.items():
            self._columns[name] = np.append(values, np.zeros(1, values.dtype))
        return self

    def forget_rows(self) -> None:
        """Once its columns are made, only the keys are needed."""
        self.firsts = self.places = np.zeros(0, np.int64)

    def find(self, keys: Keys) -> Integers:
        return _find(self._buckets, self._keys, _plain(keys))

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

    def highest(self, values: Values, rows: Integers, nth: int = 1) -> Values:
        """Each key's `nth` highest value above 0 in these rows, or 0 if it has fewer."""
        return _highest(self.places, values, rows, len(self._keys), nth)

    def one_of_each(self, marked: Flags) -> Flags:
        """Keep the mark on only the first marked row of each key."""
        return _first_of_each(self.places, marked, len(self._keys))


def distinct_texts(texts: pl.Series) -> tuple[list[str | None], Integers]:
    """Each text once, and the place of each row's text among those. Null and "" count as one."""
    lookup = Lookup(text_keys(texts))
    return texts[lookup.firsts].to_list(), lookup.places


def _plain(keys: Keys) -> Keys:
    """A kernel would be compiled again for an array that is read-only or has gaps."""
    return np.require(keys, np.uint64, ["C_CONTIGUOUS", "WRITEABLE"])


@compiled_part
def _first_bucket(buckets: NDArray[np.int32], key: np.uint64) -> int:
    return int(np.int64(key >> np.uint64(1))) & (len(buckets) - 1)


@compiled_part
def _ask_ahead(buckets: NDArray[np.int32], keys: Keys, row: int) -> None:
    """The buckets may not fit the cache, so that of a later row is loaded meanwhile."""
    later = keys[min(row + AHEAD, len(keys) - 1)]
    prefetch(buckets.ctypes.data + _first_bucket(buckets, later) * buckets.itemsize)


@compiled_part
def _bucket(buckets: NDArray[np.int32], keys: Keys, key: np.uint64) -> int:
    """Where the key is or would be, by linear probing. At least half of the buckets are empty."""
    last = len(buckets) - 1
    bucket = _first_bucket(buckets, key)
    while buckets[bucket] >= 0 and keys[buckets[bucket]] != key:
        bucket = (bucket + 1) & last
    return bucket


@compiled
def _insert(buckets: NDArray[np.int32], keys: Keys) -> tuple[Keys, Integers, Integers]:
    distinct, count = np.empty_like(keys), 0
    firsts, places = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        _ask_ahead(buckets, keys, row)
        bucket = _bucket(buckets, distinct, keys[row])
        if buckets[bucket] < 0:
            buckets[bucket], distinct[count], firsts[count] = count, keys[row], row
            count += 1
        places[row] = buckets[bucket]
    return distinct[:count].copy(), firsts[:count], places


@compiled
def _find(buckets: NDArray[np.int32], keys: Keys, wanted: Keys) -> Integers:
    places = np.empty(len(wanted), np.int64)
    for row in range(len(wanted)):
        _ask_ahead(buckets, wanted, row)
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
def _highest(places: Integers, values: Values, rows: Integers, keys: int, nth: int) -> Values:
    best = np.zeros((nth, keys), values.dtype)  # each key's, in falling order
    for row in rows:
        place, value = places[row], values[row]
        if value > best[nth - 1, place]:
            for rank in range(nth):
                higher = best[rank, place]
                best[rank, place], value = max(higher, value), min(higher, value)
    found: Values = best[nth - 1]
    return found
