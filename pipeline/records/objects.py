"""JSON records, flat or nested, turned into columns of cells.

Records with the same keys have the same shape. What the keys mean is worked out once per shape, so
a record costs a look-up and a copy of its values for each object that it holds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from types import NoneType
from typing import Any

import orjson
import polars as pl

from pipeline.records import limits
from pipeline.records.convert import ParseResult, convert
from pipeline.records.formats import KNOWN_NAMES, Match, recognise
from pipeline.records.formats.format import Format, plain

_BRANCHES = frozenset(
    plain(name[:end]) for name in KNOWN_NAMES for end, letter in enumerate(name) if letter == "."
)
_WANTED = frozenset(map(plain, KNOWN_NAMES)) | _BRANCHES
_UNKNOWN = "?"  # stands for all the names that no format has
_TYPES: dict[type[pl.DataType], set[type]] = {
    pl.Float64: {float, int, NoneType},
    pl.Boolean: {bool, NoneType},
    pl.String: {str, NoneType},
}

# A record is flattened into a row. These are the first three indices of every row.
_PLACE, _NULL, _RECORD = range(3)

Keys = tuple[str, ...] | None  # None for a value that is no object


class _Shape:
    """A step in flattening: `take` adds an object's values to the row, then `opens` is next."""

    def __init__(
        self, names: dict[str, int], closed: list[tuple[str, int]], taken: list[str], width: int
    ) -> None:
        self.names = names  # each plain name's index in the row
        self.closed = closed  # the names and indices of the values that are yet to be opened
        self.width = width
        self.take = _getter(taken)
        self.opens = closed[0][1] if closed else 0
        self.next: dict[Keys, _Shape] = {}
        # Once all is open, `pick` takes the place and the cells from the row, for `sink`.
        self.pick = _getter([_PLACE])
        self.sink: list[Any] = []

    def opened(self, keys: Keys) -> "_Shape":
        (branch, index), *closed = self.closed
        if keys is None:
            return _Shape(self.names, closed, [], self.width)
        if index == _RECORD and len(keys) == 1:  # a record under one outer key
            return _Shape({}, [("", self.width)], [*keys], self.width + 1)
        named = {branch + name: key for key in reversed(keys) if (name := plain(key))}
        taken = {name: key for name, key in named.items() if name in _WANTED}
        indices = {name: index for index, name in enumerate(taken, self.width)}
        names = self.names | indices | ({_UNKNOWN: _NULL} if len(taken) < len(named) else {})
        closed += [(name, indices[name]) for name in taken if name in _BRANCHES]
        names.pop(branch, None)
        return _Shape(names, closed, [*taken.values()], self.width + len(taken))


class Objects:
    """Collects decoded records, and then converts those of each format together."""

    def __init__(self, forced: str | None, out: ParseResult) -> None:
        self._forced = forced
        self._out = out
        self._root = _Shape({}, [("", _RECORD)], [], _RECORD + 1)
        self._cells: dict[Format, list[Any]] = defaultdict(list)  # row after row
        self._present: dict[Format, set[str]] = defaultdict(set)
        self._others: dict[str | None, list[int]] = defaultdict(list)  # places

    def decode(self, places: Iterable[int], texts: Iterable[str]) -> None:
        for place, text in zip(places, texts, strict=True):
            try:
                self.add(place, orjson.loads(text))
            except orjson.JSONDecodeError as error:
                self._out.rejections.append((place, f"not valid JSON: {error.msg}"))

    def add(self, place: int, record: Any) -> None:
        shape = self._root
        row: tuple[Any, ...] = (place, None, record)
        while shape.opens:
            value = row[shape.opens]
            keys = tuple(value) if type(value) is dict else None
            shape = shape.next.get(keys) or self._learn(shape, keys)
            row += shape.take(value)
        shape.sink += shape.pick(row)

    def finish(self) -> None:
        """Add the records to the result."""
        for what, places in self._others.items():
            if what:
                self._out.skipped[what] += len(places)
            else:
                self._out.reject(places, f"JSON, but no record of {self._forced or 'any format'}")
        for format, cells in self._cells.items():
            width = 1 + len(format.dtypes)
            columns = [
                _column(name, cells[index::width], dtype)
                for index, (name, dtype) in enumerate(format.dtypes.items(), 1)
                if name in self._present[format]
            ]
            frame = pl.DataFrame([pl.Series("line", cells[::width], pl.Int64), *columns])
            convert(format, frame if frame["line"].is_sorted() else frame.sort("line"), self._out)

    def _learn(self, parent: _Shape, keys: Keys) -> _Shape:
        shape = parent.next[keys] = parent.opened(keys)
        if shape.opens:
            return shape
        found = recognise(shape.names.keys(), self._forced)
        if isinstance(found, Match):
            at = {field: shape.names[source] for field, source in found.sources.items()}
            shape.pick = _getter([_PLACE, *(at.get(name, _NULL) for name in found.format.dtypes)])
            shape.sink = self._cells[found.format]
            self._present[found.format].update(at)
        else:
            shape.sink = self._others[found]
        return shape


def _getter(keys: list[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(keys) > 1:
        return itemgetter(*keys)
    return (lambda value: (value[keys[0]],)) if keys else (lambda _: ())


def _column(name: str, cells: list[Any], dtype: type[pl.DataType]) -> pl.Series:
    if set(map(type, cells)) <= _TYPES[dtype]:
        return pl.Series(name, cells, dtype)
    return pl.Series(name, list(map(_text, cells)), pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)  # as Zeek writes a set in TSV
    if isinstance(value, dict | list):
        return "(a nested value)".ljust(limits.TEXT_LENGTH + 1, ".")  # which no field accepts
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)
