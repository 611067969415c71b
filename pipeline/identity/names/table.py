"""A table of fixed size for what the logs said lately, which kernels read and write."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.compiled import compiled, compiled_part
from pipeline.keys import Keys, text_keys

WAYS = 8  # places that a key may take; the one that was written longest ago gives way
MIN_TEXTS = 50_000  # Above this many names, those that no row refers to are dropped.

# Names and domains are held as their keys. Times are those of the records.
ROW = np.dtype(
    [("written", "<i8"), ("time", "<f8"), ("since", "<f8"), ("name", "<u8"), ("domain", "<u8")]
)
_STORED = np.dtype([("slot", "<u4"), ("key", "<u8"), ("row", ROW)])
# The keys lie apart, so that a search reads one cache line, and 0 marks an empty place. A last,
# extra row counts the writes.
Arrays = tuple[Keys, NDArray[Any]]


class Table:
    def __init__(self, size: int) -> None:
        self.size = max(size // WAYS, 1) * WAYS
        self.arrays: Arrays = np.zeros(self.size, np.uint64), np.zeros(self.size + 1, ROW)
        self.texts: dict[int, str] = {}  # the names, by their keys
        self._journalled = 0  # the count of writes at the last call of `changes`
        self._max_texts = MIN_TEXTS

    @property
    def writes(self) -> int:
        return int(self.arrays[1]["written"][-1])

    def note_texts(self, keys: Keys, texts: list[str]) -> None:
        """Call this before the kernel that may store these names."""
        if len(self.texts) > self._max_texts:
            self.texts = self._texts_of(self.arrays[1]["name"][:-1][self.arrays[0] != 0])
            self._max_texts = max(MIN_TEXTS, 2 * len(self.texts))
        self.texts.update(zip(keys.tolist(), texts, strict=True))

    def dump(self) -> tuple[bytes, list[str]]:
        """The rows, and the names that they need."""
        return self._packed(np.flatnonzero(self.arrays[0]))

    def changes(self) -> tuple[bytes, list[str]]:
        """The rows that were written or removed since the last call, and the names they need."""
        earlier, self._journalled = self._journalled, self.writes
        if earlier == self.writes:
            return b"", []
        return self._packed(np.flatnonzero(self.arrays[1]["written"][:-1] > earlier))

    def apply(self, packed: bytes, texts: list[str], size: int, writes: int) -> None:
        """Take in a dump or changes of a table that had this `size` and these `writes`."""
        stored, (keys, rows) = np.frombuffer(packed, _STORED), self.arrays
        self.texts.update(
            zip(text_keys(pl.Series(texts, dtype=pl.String)).tolist(), texts, strict=True)
        )
        if size == self.size:
            keys[stored["slot"]], rows[stored["slot"]] = stored["key"], stored["row"]
            rows["written"][-1] = writes
        else:
            stored = stored[np.argsort(stored["row"]["written"])]
            _insert(self.arrays, stored["key"].copy(), stored["row"].copy())
        self._journalled = self.writes

    def _packed(self, slots: NDArray[np.intp]) -> tuple[bytes, list[str]]:
        stored = np.empty(len(slots), _STORED)
        stored["slot"], stored["key"], stored["row"] = slots, *(part[slots] for part in self.arrays)
        names = stored["row"]["name"][stored["key"] != 0]
        return stored.tobytes(), list(self._texts_of(names).values())

    def _texts_of(self, names: Keys) -> dict[int, str]:
        return {key: self.texts[key] for key in np.unique(names).tolist() if key in self.texts}


@compiled_part
def key_of(kind: np.uint64, client: np.uint64, first: np.uint64, second: np.uint64) -> np.uint64:
    """`client` and `first` are keys already. The result is stored, so it must never change."""
    key = (client + kind) * np.uint64(0xBF58476D1CE4E5B9)
    key = ((key ^ (key >> np.uint64(29))) + first) * np.uint64(0x94D049BB133111EB)
    key = ((key ^ (key >> np.uint64(29))) + second) * np.uint64(0xBF58476D1CE4E5B9)
    return key | np.uint64(1)


@compiled_part
def find(table: Arrays, key: np.uint64, time: float, seconds: float) -> int:
    """The slot of a key that was put within `seconds` of `time`, or else -1."""
    keys, rows = table
    first = _first_way(keys, key)
    for slot in range(first, first + WAYS):
        if keys[slot] == key:
            return slot if abs(time - rows[slot]["time"]) <= seconds else -1
    return -1


@compiled_part
def put(table: Arrays, key: np.uint64, time: float, since: float, name: Any, domain: Any) -> None:
    keys, rows = table
    slot = find(table, key, 0.0, np.inf)
    if slot < 0:
        slot = first = _first_way(keys, key)
        for other in range(first, first + WAYS):
            if keys[other] == 0:
                slot = other
                break
            if rows[other]["written"] < rows[slot]["written"]:
                slot = other
    row, keys[slot] = rows[slot], key
    rows[-1]["written"] += 1
    row["written"], row["time"], row["since"] = rows[-1]["written"], time, since
    row["name"], row["domain"] = name, domain


@compiled_part
def remove(table: Arrays, slot: int) -> None:
    """The row can still be read until the next `put`."""
    keys, rows = table
    rows[-1]["written"] += 1
    keys[slot], rows[slot]["written"] = 0, rows[-1]["written"]


@compiled_part
def _first_way(keys: Keys, key: np.uint64) -> int:
    return (
        int(np.int64(((key >> np.uint64(32)) * np.uint64(len(keys) // WAYS)) >> np.uint64(32)))
        * WAYS
    )


@compiled
def _insert(table: Arrays, keys: Keys, rows: NDArray[Any]) -> None:
    for key, row in zip(keys, rows):  # noqa: B905 (numba knows no `strict`)
        if key:
            put(table, key, row["time"], row["since"], row["name"], row["domain"])
