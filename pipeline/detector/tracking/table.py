"""A hash table of fixed size, in which `update` keeps what it knows of hosts and their peers."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.detector.tracking import eviction
from pipeline.detector.tracking.entities import SHARDS
from pipeline.errors import RarepathError
from pipeline.keys import Keys
from pipeline.signals.observations import Claimed, Column, Rows

ALL_SHARDS = range(SHARDS)
MIN_ROWS, MAX_ROWS = 2 * eviction.PROBES, 2**31 // SHARDS  # of a shard; places are 32 bits
# A table stored with this as its rows per shard gives only each row's shard, and no place.
BY_KEY = 1
_SIZES = struct.Struct("<2I")  # the bytes of a stored table's header and rows, which follow
Derived = Callable[[str, Rows], dict[str, NDArray[Any]]]  # given a table's name and its rows


class Stored(NamedTuple):
    """A dump of a table, or its changes."""

    name: str
    rows_per_shard: int
    dtype: np.dtype[Any]
    packed: memoryview  # each row's place among those of all shards, then the rows


class HashTable:
    """Rows by key. When a key finds no room, another gives way: see `eviction`.

    Every shard has rows of its own, so a table that is fed some of the shards treats them exactly
    as one that is fed all, and a host that churns through keys disturbs one shard only.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[Column],
        rows_per_shard: int,
        shards: Sequence[int] = ALL_SHARDS,
    ) -> None:
        self._name, self._columns, self._size = name, _ordered(columns), rows_per_shard
        self._layout = tuple((c.name, np.dtype(c.dtype).str, c.shape) for c in self._columns)
        self.rows: Rows = np.zeros(len(shards) * rows_per_shard, row_type(columns))
        self._bytes = self.rows.view(np.uint8).reshape(-1, self.rows.itemsize)  # with the padding
        self._bookkeeping = [self.rows[column.name] for column in eviction.BOOKKEEPING]
        self._starts = np.full(SHARDS, -1)  # of each shard's rows
        self._starts[shards] = np.arange(len(shards)) * rows_per_shard
        self._clocks = np.zeros(SHARDS, np.int64)
        self._changed = np.zeros(len(self.rows), bool)
        # The shards whose rows no longer lie where their last dump has them.
        self._moved = np.zeros(SHARDS, bool)

    def claim(self, keys: Keys, shards: NDArray[np.uint8]) -> Claimed:
        """Find or make a row for each key, in order."""
        return self.claim_watching(keys, shards)[0]

    def claim_watching(
        self, keys: Keys, shards: NDArray[np.uint8], notable: Flags | None = None
    ) -> tuple[Claimed, Flags]:
        """Claim rows, and tell which keys were evicted lately. `notable` rows are kept for long."""
        notable = np.zeros(len(keys), bool) if notable is None else notable
        stored, used, earlier, turns = self._bookkeeping
        slots, fresh, returned = eviction.claim(
            stored, used, earlier, turns, self._clocks, self._starts, self._size,
            keys, shards.astype(np.uint8), notable,
        )  # fmt: skip
        self._changed[slots] = True
        return Claimed(self.rows, slots, fresh), returned

    def dump(self, shards: Sequence[int]) -> bytes:
        self._moved[shards] = False
        return self._pack(*self._marked(self.rows["hits"], shards), self._size)

    def changes(self, shards: Sequence[int]) -> bytes:
        """The rows claimed since the last call for these shards."""
        slots, owners = self._marked(self._changed, shards)
        self._changed[slots] = False
        self._moved[shards] = moved = self._moved[shards].any()
        return self._pack(slots, owners, BY_KEY if moved else self._size)

    def clear(self, shards: Sequence[int]) -> None:
        slots, _ = self._marked(self.rows["hits"], shards)
        self._bytes[slots], self._changed[slots] = 0, False
        self._clocks[shards], self._moved[shards] = 0, False

    def apply(self, stored: Stored, derived: Derived | None = None) -> None:
        """`derived` gives the columns that must be worked out from those of an earlier format."""
        count = len(stored.packed) // (4 + stored.dtype.itemsize)
        places = np.frombuffer(stored.packed, "<i4", count).astype(np.int64)
        rows = np.frombuffer(stored.packed, stored.dtype, count, offset=4 * count)
        if stored.dtype != self.rows.dtype:
            columns = derived(stored.name, rows) if derived else {}
            rows = self._converted(rows)
            for name, values in columns.items():
                rows[name] = values
        shards, within = np.divmod(places, stored.rows_per_shard)
        starts = self._starts[shards]
        if stored.rows_per_shard == self._size and (~self._moved[shards] & (starts >= 0)).all():
            self._put(rows, starts + within)
        else:
            self._put_by_key(rows, shards)
        np.maximum.at(self._clocks, shards, rows["used"])

    def resized(self, rows_per_shard: int, shards: Sequence[int]) -> "HashTable":
        """A table for these shards, with the rows that this one has of them."""
        columns = self._columns[len(eviction.BOOKKEEPING) :]
        table = HashTable(self._name, columns, rows_per_shard, shards)
        for shard in shards:
            slots, owners = self._marked(self.rows["hits"], [shard])
            rows = self._bytes.take(slots, axis=0).view(self.rows.dtype).ravel()
            new_slots = table._put_by_key(rows, owners)
            table._changed[new_slots[self._changed[slots] & (new_slots >= 0)]] = True
            table._clocks[shard] = self._clocks[shard]
        return table

    def _put(self, rows: Rows, slots: Integers) -> None:
        placed = slots >= 0
        raw = rows.view(np.uint8).reshape(len(rows), self.rows.itemsize)
        self._bytes[slots[placed]] = raw if placed.all() else raw[placed]

    def _put_by_key(self, rows: Rows, shards: Integers) -> Integers:
        stored, used, _, turns = self._bookkeeping
        keys, their_used, their_turns = (rows[name].copy() for name in ("key", "used", "hits"))
        slots = eviction.reinsert(
            stored, used, turns, self._starts, self._size, keys, shards, their_used, their_turns
        )
        slots[stored[slots] != keys] = -1  # a later row has taken its place
        self._put(rows, slots)
        self._moved[shards] = True
        return slots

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

    def _marked(self, marks: NDArray[Any], shards: Sequence[int]) -> tuple[Integers, Integers]:
        """The slots with a mark in those of the shards that it holds, and the shard of each."""
        held = np.array([shard for shard in shards if self._starts[shard] >= 0], np.int64)
        starts = self._starts[held]
        found = np.flatnonzero(marks.reshape(-1, self._size)[starts // self._size])
        which, within = np.divmod(found, self._size)
        return starts[which] + within, held[which]

    def _pack(self, slots: Integers, shards: Integers, rows_per_shard: int) -> bytes:
        if not len(slots):
            return b""
        header = _header(self._name, rows_per_shard, self._layout)
        places = (shards * rows_per_shard + slots % rows_per_shard).astype("<i4")
        rows = self._bytes.take(slots, axis=0)
        sizes = _SIZES.pack(len(header), places.nbytes + rows.nbytes)
        return b"".join([sizes, header, places.data, rows.data])


def row_type(columns: Sequence[Column]) -> np.dtype[np.void]:
    return np.dtype([(c.name, c.dtype, c.shape) for c in _ordered(columns)], align=True)


def stored_tables(packed: memoryview) -> Iterator[Stored]:
    """The tables in dumps or changes that were joined."""
    end = 0
    while end < len(packed):
        header_size, rows_size = _SIZES.unpack_from(packed, end)
        start = end + _SIZES.size + header_size
        end = start + rows_size
        yield Stored(*_read_header(bytes(packed[start - header_size : start])), packed[start:end])


def _ordered(columns: Sequence[Column]) -> list[Column]:
    """The bookkeeping lies together, for the cache. Then the widest first, to waste no bytes."""
    return [*eviction.BOOKKEEPING, *sorted(columns, key=lambda c: -np.dtype(c.dtype).itemsize)]


@lru_cache(maxsize=64)
def _header(name: str, rows_per_shard: int, layout: tuple[Any, ...]) -> bytes:
    return json.dumps([name, rows_per_shard, layout], separators=(",", ":")).encode()


@lru_cache(maxsize=64)
def _read_header(header: bytes) -> tuple[str, int, np.dtype[np.void]]:
    name, rows_per_shard, layout = json.loads(header)
    columns = [(column, dtype, tuple(shape)) for column, dtype, shape in layout]
    return name, rows_per_shard, np.dtype(columns, align=True)
