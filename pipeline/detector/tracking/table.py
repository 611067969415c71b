"""A hash table of fixed size, in which `update` keeps what it knows of hosts and their peers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.compiled import compiled
from pipeline.detector.tracking.entities import SHARDS
from pipeline.keys import Keys

Rows = NDArray[Any]  # a structured array

PROBES = 16  # places that a key may take
MAX_HITS = 8  # each use, up to this many, protects a row for one more turn of its shard
HEADER = [("key", "u8"), ("used", "i8"), ("hits", "u1")]


class Claims(NamedTuple):
    slots: NDArray[np.int64]  # each record's row
    fresh: NDArray[np.bool_]  # its key was not there: what the row holds is someone else's


class Table:
    """Rows by key. When a key finds no room, a row that was used little and long ago gives way.

    Every shard has rows of its own, so a table that is fed some of the shards treats them exactly
    as one that is fed all, and a host that churns through keys disturbs one shard only.
    """

    def __init__(self, fields: list[Any], rows_per_shard: int) -> None:
        dtype = np.dtype(HEADER + fields, align=True)
        self.rows: Rows = np.zeros(SHARDS * rows_per_shard, dtype)
        self._bytes = self.rows.view(np.uint8).reshape(len(self.rows), -1)  # with the padding
        self._rows_per_shard = rows_per_shard
        self._uses = np.zeros(SHARDS, np.int64)  # each shard's clock
        self._changed = np.zeros(len(self.rows), bool)

    def claim(self, keys: Keys, shards: NDArray[np.uint8]) -> Claims:
        """Find or make a row for each key, in order."""
        claims = Claims(np.empty(len(keys), np.int64), np.empty(len(keys), bool))
        _claim(
            self.rows["key"],
            self.rows["used"],
            self.rows["hits"],
            self._uses,
            self._rows_per_shard,
            keys,
            shards.astype(np.int64),
            *claims,
        )
        self._changed[claims.slots] = True
        return claims

    def dump(self, shards: range) -> bytes:
        return self._pack(self._slots(self.rows["hits"], shards))

    def changes(self, shards: range) -> bytes:
        """The rows claimed since the last call for these shards."""
        slots = self._slots(self._changed, shards)
        self._changed[slots] = False
        return self._pack(slots)

    def clear(self, shards: range) -> None:
        slots = self._slots(self.rows["hits"], shards)
        self._bytes[slots], self._changed[slots], self._uses[shards] = 0, False, 0

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes."""
        count = len(packed) // (4 + self.rows.itemsize)
        slots = np.frombuffer(packed, "<i4", count)
        rows = np.frombuffer(packed, self.rows.dtype, count, offset=slots.nbytes)
        self._bytes[slots] = rows.view(np.uint8).reshape(count, self.rows.itemsize)
        np.maximum.at(self._uses, slots // self._rows_per_shard, rows["used"])

    def _slots(self, marks: NDArray[Any], shards: range) -> NDArray[np.intp]:
        size = self._rows_per_shard
        own = marks.reshape(SHARDS, size)[shards.start : shards.stop : shards.step]
        nth, row = np.divmod(np.flatnonzero(own), size)
        slots: NDArray[np.intp] = (shards.start + nth * shards.step) * size + row
        return slots

    def _pack(self, slots: NDArray[np.intp]) -> bytes:
        return b"".join([slots.astype("<i4").data, self._bytes.take(slots, axis=0).data])


@compiled
def _claim(
    stored: Keys,
    used: NDArray[np.int64],
    hits: NDArray[np.uint8],
    uses: NDArray[np.int64],
    rows_per_shard: int,
    keys: Keys,
    shards: NDArray[np.int64],
    slots: NDArray[np.int64],
    fresh: NDArray[np.bool_],
) -> None:
    for record in range(len(keys)):
        key, shard = keys[record], shards[record]
        first = shard * rows_per_shard + int(key >> np.uint64(32)) % (rows_per_shard - PROBES)
        chosen, weakest = first, np.iinfo(np.int64).max
        for slot in range(first, first + PROBES):
            if hits[slot] == 0 or stored[slot] == key:
                chosen = slot
                break
            strength = used[slot] + int(hits[slot]) * rows_per_shard
            if strength < weakest:
                chosen, weakest = slot, strength
        slots[record] = chosen
        fresh[record] = hits[chosen] == 0 or stored[chosen] != key
        hits[chosen] = 1 if fresh[record] else min(int(hits[chosen]) + 1, MAX_HITS)
        uses[shard] += 1
        stored[chosen], used[chosen] = key, uses[shard]
