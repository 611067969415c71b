"""A hash table of fixed size, in which `update` keeps what it knows of hosts and their peers."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.compiled import compiled
from pipeline.detector.tracking.entities import SHARDS
from pipeline.errors import RarepathError
from pipeline.keys import Keys
from pipeline.signals.observations import (
    Claimed,
    Column,
    Rows,
)

PROBES = 16  # places that a key may take
MAX_HITS = 8  # each use, up to this many, protects a row for one more turn of its shard
BOOKKEEPING = (Column("key", "u8"), Column("used", "i8"), Column("hits", "u1"))


class HashTable:
    """Rows by key. When a key finds no room, a row that was used little and long ago gives way.

    Every shard has rows of its own, so a table that is fed some of the shards treats them exactly
    as one that is fed all, and a host that churns through keys disturbs one shard only.
    """

    def __init__(self, name: str, columns: Sequence[Column], rows_per_shard: int) -> None:
        # The widest types first, so that alignment wastes no bytes.
        self._columns = sorted([*BOOKKEEPING, *columns], key=lambda c: -np.dtype(c.dtype).itemsize)
        layout = [(c.name, np.dtype(c.dtype).str, c.shape) for c in self._columns]
        self.header = json.dumps([name, rows_per_shard, layout], separators=(",", ":")).encode()
        dtype = read_header(self.header)[2]
        self.rows: Rows = np.zeros(SHARDS * rows_per_shard, dtype)
        self._bytes = self.rows.view(np.uint8).reshape(len(self.rows), -1)  # with the padding
        self._rows_per_shard = rows_per_shard
        self._uses = np.zeros(SHARDS, np.int64)  # each shard's clock
        self._changed = np.zeros(len(self.rows), bool)

    def claim(self, keys: Keys, shards: NDArray[np.uint8]) -> Claimed:
        """Find or make a row for each key, in order."""
        slots, fresh = np.empty(len(keys), np.int64), np.empty(len(keys), bool)
        _claim(
            self.rows["key"],
            self.rows["used"],
            self.rows["hits"],
            self._uses,
            self._rows_per_shard,
            keys,
            shards.astype(np.int64),
            slots,
            fresh,
        )
        self._changed[slots] = True
        return Claimed(self.rows, slots, fresh)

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

    def apply(self, packed: memoryview, dtype: np.dtype[np.void], rows_per_shard: int) -> None:
        """Take in a dump, or changes, of a table that had these columns and this size."""
        count = len(packed) // (4 + dtype.itemsize)
        slots: NDArray[Any] = np.frombuffer(packed, "<i4", count)
        rows = np.frombuffer(packed, dtype, count, offset=slots.nbytes)
        shards = slots // rows_per_shard
        if dtype != self.rows.dtype:
            rows = self._converted(rows)
        if rows_per_shard != self._rows_per_shard:
            # The most recently used go in last, so that they stay if there is too little room.
            order = np.argsort(rows["used"], kind="stable")
            rows, shards = rows.view(f"V{rows.itemsize}")[order].view(rows.dtype), shards[order]
            slots = self.claim(rows["key"].copy(), shards.astype(np.uint8)).slots
        self._bytes[slots] = rows.view(np.uint8).reshape(count, self.rows.itemsize)
        np.maximum.at(self._uses, shards, rows["used"])

    def _converted(self, stored: Rows) -> Rows:
        """Match columns by name. An unknown one is dropped, and a missing one has its default."""
        rows = np.zeros(len(stored), self.rows.dtype)
        for name, _, shape, default in self._columns:
            if name not in (stored.dtype.names or ()):
                rows[name] = default
            elif stored[name].shape[1:] == shape:
                rows[name] = stored[name]
            else:
                raise RarepathError(
                    f"the stored {name} of each entity belongs to a model with another number "
                    "of hops"
                )
        return rows

    def _slots(self, marks: NDArray[Any], shards: range) -> NDArray[np.intp]:
        size = self._rows_per_shard
        own = marks.reshape(SHARDS, size)[shards.start : shards.stop : shards.step]
        nth, row = np.divmod(np.flatnonzero(own), size)
        slots: NDArray[np.intp] = (shards.start + nth * shards.step) * size + row
        return slots

    def _pack(self, slots: NDArray[np.intp]) -> bytes:
        return b"".join([slots.astype("<i4").data, self._bytes.take(slots, axis=0).data])


@lru_cache(maxsize=64)
def read_header(header: bytes) -> tuple[str, int, np.dtype[np.void]]:
    """A table's name, its rows per shard, and the type of its rows."""
    name, rows_per_shard, layout = json.loads(header)
    columns = [(column, dtype, tuple(shape)) for column, dtype, shape in layout]
    return name, rows_per_shard, np.dtype(columns, align=True)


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
