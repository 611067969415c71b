"""A bounded mapping that can be stored, whole or as its changes."""

from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Sequence, ValuesView
from functools import cache, lru_cache
from hashlib import blake2b
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import TypeAdapter

from pipeline.arrays import Floats

Value = TypeVar("Value")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@lru_cache(maxsize=256)
def stable_key(*parts: object) -> int:
    """A 64-bit key or id that is the same in every process."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest())


class BoundedMap(Generic[Value]):
    """When the sizes of its values add up to over `limit`, it forgets those set longest ago.

    A value that is changed in place must be set again.
    """

    def __init__(
        self, values: type[Value], limit: int, size: Callable[[Value], int] = lambda _: 1
    ) -> None:
        self._adapter, self._room, self._size = _adapter(values), limit, size
        self._sizes: dict[int, int] = {}
        self._entries: OrderedDict[int, Value] = OrderedDict()
        self._changed: dict[int, None] = {}  # in the order in which they were last set
        self._unstored: set[int] = set()  # new keys, which need not be reported when they go
        self._gone: set[int] = set()  # stored keys that have been discarded or forgotten

    def __getitem__(self, key: int) -> Value:
        return self._entries[key]

    def __setitem__(self, key: int, value: Value) -> None:
        if key not in self._entries and key not in self._gone:
            self._unstored.add(key)
        self._gone.discard(key)
        self._entries[key] = value
        self._entries.move_to_end(key)
        self._changed.pop(key, None)
        self._changed[key] = None
        self._room += self._sizes.get(key, 0) - (size := self._size(value))
        self._sizes[key] = size
        while self._room < 0:
            self.discard(next(iter(self._entries)))

    def get(self, key: int) -> Value | None:
        return self._entries.get(key)

    def __contains__(self, key: int) -> bool:
        return key in self._entries

    def discard(self, key: int) -> None:
        if key in self._entries:
            del self._entries[key]
            self._room += self._sizes.pop(key)
            self._changed.pop(key, None)
            if key in self._unstored:
                self._unstored.remove(key)
            else:
                self._gone.add(key)

    def items(self) -> ItemsView[int, Value]:
        return self._entries.items()

    def values(self) -> ValuesView[Value]:
        return self._entries.values()

    def dump(self) -> list[tuple[int, Any]]:
        self._unstored, self._gone = set(), set()
        return self._plain(self._entries)

    def changes(self) -> list[tuple[int, Any]]:
        """The entries that were removed or set since the last call."""
        changed = [*sorted(self._gone), *self._changed]
        self._changed, self._unstored, self._gone = {}, set(), set()
        return self._plain(changed)

    def apply(self, stored: Sequence[tuple[int, Any]]) -> None:
        # All old values go first, or one that has yet to shrink could push another out.
        for key, _ in stored:
            self.discard(key)
        for key, value in stored:
            if value is not None:
                self[key] = self._adapter.validate_python(value)
        self._changed, self._unstored, self._gone = {}, set(), set()

    def _plain(self, keys: Iterable[int]) -> list[tuple[int, Any]]:
        """A key that was discarded has the value None."""
        values = ((key, self._entries.get(key)) for key in keys)
        return [(key, None if v is None else self._adapter.dump_python(v)) for key, v in values]


class TabledMap(BoundedMap[Value]):
    """Also keeps `width` numbers of each value in a table, so NumPy can go through all at once."""

    def __init__(
        self,
        values: type[Value],
        limit: int,
        numbers: Callable[[Value], Sequence[float]],
        width: int,
    ) -> None:
        super().__init__(values, limit)
        self._numbers, self._table = numbers, np.empty((width, limit))
        self._columns: dict[int, int] = {}  # by key
        self._vacant: list[int] = []

    def __setitem__(self, key: int, value: Value) -> None:
        super().__setitem__(key, value)
        if key not in self._columns:
            self._columns[key] = self._vacant.pop() if self._vacant else len(self._columns)
        self.refresh(key)

    def refresh(self, key: int) -> None:
        """Bring the table up to date with a value that was changed in place, and not set again."""
        self._table[:, self._columns[key]] = self._numbers(self[key])

    def discard(self, key: int) -> None:
        super().discard(key)
        if (column := self._columns.pop(key, None)) is not None:
            self._table[:, column] = -np.inf
            self._vacant.append(column)

    def table(self, without: int | None = None) -> Floats:
        """A column for each value, in no order. A column with no value holds minus infinity."""
        table = self._table[:, : len(self._columns) + len(self._vacant)]
        return np.delete(table, self._columns[without], 1) if without in self._columns else table
