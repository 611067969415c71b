"""JSON records, flat or nested, turned into columns of cells.

Records with the same keys have the same shape. What the keys mean is worked out once per shape, so
a record costs a look-up and a copy of its values for each object that it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from types import NoneType
from typing import Any

import orjson
import polars as pl

from pipeline.records import envelopes, limits
from pipeline.records.convert import ParseResult, convert
from pipeline.records.envelopes import Fault, Rank, Row
from pipeline.records.formats import OWN_OUTPUT, Match, Recogniser
from pipeline.records.formats.format import Format, plain
from pipeline.records.headers import read_headerless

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
        self,
        names: dict[str, int],
        closed: list[tuple[str, int]],
        taken: list[str],
        width: int,
        log: str,
    ) -> None:
        self.names = names  # each plain name's index in the row
        self.closed = closed  # the names and indices of the values that are yet to be opened
        self.width = width
        self.log = log  # the one outer key, if there is one
        self.take = _getter(taken)
        self.opens = closed[0][1] if closed else 0
        self.next: dict[Keys, _Shape] = {}
        # Once all is open, `pick` takes the place and the cells from the row, for `sink`.
        self.pick = _getter([_PLACE])
        self.sink: list[Any] = []
        self.rank = Rank.NOTHING

    def opened(self, keys: Keys, recognise: Recogniser) -> "_Shape":
        (branch, index), *closed = self.closed
        if keys is None:
            return _Shape(self.names, closed, [], self.width, self.log)
        if index == _RECORD and len(keys) == 1:  # a record under one outer key
            return _Shape({}, [("", self.width)], [*keys], self.width + 1, keys[0])
        named = {branch + name: key for key in reversed(keys) if (name := plain(key))}
        taken = {name: key for name, key in named.items() if name in recognise.wanted}
        indices = {name: index for index, name in enumerate(taken, self.width)}
        names = self.names | indices | ({_UNKNOWN: _NULL} if len(taken) < len(named) else {})
        closed += [(name, indices[name]) for name in taken if name in recognise.branches]
        names.pop(branch, None)
        return _Shape(names, closed, [*taken.values()], self.width + len(taken), self.log)


class Objects:
    """Collects decoded records, and then converts those of each format together."""

    def __init__(self, recognise: Recogniser, out: ParseResult) -> None:
        self.recognise = recognise
        self._out = out
        self._root = _Shape({}, [("", _RECORD)], [], _RECORD + 1, "")
        self._cells: dict[Format, list[Any]] = defaultdict(list)  # row after row
        self._present: dict[Format, set[str]] = defaultdict(set)
        self._skipped: dict[str, list[int]] = defaultdict(list)  # places
        self._rows: list[tuple[int, str]] = []  # found as text inside records

    def decode(self, places: Iterable[int], texts: Iterable[str]) -> None:
        for place, text in zip(places, texts, strict=True):
            try:
                self.add(place, orjson.loads(text))
            except orjson.JSONDecodeError as error:
                self._out.rejections.append((place, f"not valid JSON: {error.msg}"))

    def add(self, place: int, record: Any) -> None:
        shape, row = self._flatten(place, record)
        if shape.rank is Rank.RECORD:
            shape.sink += shape.pick(row)
        else:
            self._unwrap(place, record, "")

    def add_texts(self, places: Iterable[int], texts: Iterable[str | None]) -> None:
        """Add the record that each text holds."""
        for place, text in zip(places, texts, strict=True):
            self._unwrap(place, text, "message")

    def finish(self) -> None:
        """Add the records to the result."""
        self._out.skipped += Counter({what: len(at) for what, at in self._skipped.items()})
        if self._rows:
            rows = pl.DataFrame(self._rows, {"line": pl.Int64, "text": pl.String}, orient="row")
            unread = read_headerless(
                rows.sort("line", maintain_order=True), self.recognise.forced, self._out
            )
            self._out.reject(unread["line"], envelopes.UNKNOWN)
        for format, cells in self._cells.items():
            if not cells:
                continue
            width = 1 + len(format.dtypes)
            columns = [
                _column(name, _picked(cells[index::width], format.listed.get(name)), dtype)
                for index, (name, dtype) in enumerate(format.dtypes.items(), 1)
                if name in self._present[format]
            ]
            frame = pl.DataFrame([pl.Series("line", cells[::width], pl.Int64), *columns])
            if not frame["line"].is_sorted():
                frame = frame.sort("line", maintain_order=True)
            convert(format, frame, self._out)

    def _flatten(self, place: int, record: Any) -> tuple[_Shape, tuple[Any, ...]]:
        shape = self._root
        row: tuple[Any, ...] = (place, None, record)
        while shape.opens:
            value = row[shape.opens]
            keys = tuple(value) if type(value) is dict else None
            shape = shape.next.get(keys) or self._learn(shape, keys)
            row += shape.take(value)
        return shape, row

    def _unwrap(self, place: int, value: Any, key: str) -> None:
        def judge(inner: dict[str, Any], key: str) -> tuple[Rank, Any]:
            shape, row = self._flatten(place, {key: inner})
            return shape.rank, (shape, row)

        for item in envelopes.unwrap(value, judge, key).items:
            if type(item) is Row:
                self._rows.append((place, item.text))
            elif type(item) is Fault:
                self._out.rejections.append((place, item.reason))
            else:
                shape, row = item
                shape.sink += shape.pick(row)

    def _learn(self, parent: _Shape, keys: Keys) -> _Shape:
        shape = parent.next[keys] = parent.opened(keys, self.recognise)
        if shape.opens:
            return shape
        found = self.recognise(shape.names.keys(), log=shape.log)
        if isinstance(found, Match):
            at = {field: shape.names[source] for field, source in found.sources.items()}
            shape.pick = _getter([_PLACE, *(at.get(name, _NULL) for name in found.format.dtypes)])
            shape.sink = self._cells[found.format]
            self._present[found.format].update(at)
            # A sensor's event of another type has no start, but is no wrapper either.
            certain = found.complete or {"event", "src_ip"} <= at.keys()
            shape.rank = Rank.RECORD if certain else Rank.DOUBTFUL
        elif found:
            shape.sink = self._skipped[found]
            certain = found == OWN_OUTPUT or plain("id.orig_h") in shape.names
            shape.rank = Rank.RECORD if certain else Rank.DOUBTFUL
        return shape


def _getter(keys: list[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(keys) > 1:
        return itemgetter(*keys)
    return (lambda value: (value[keys[0]],)) if keys else (lambda _: ())


def _picked(cells: list[Any], key: str | None) -> list[Any]:
    """In place of a list of objects, the text that they have under `key`."""

    def texts(items: list[Any]) -> str:
        values = (item.get(key) if type(item) is dict else item for item in items)
        return ",".join(value for value in values if type(value) is str)

    return [texts(cell) if type(cell) is list else cell for cell in cells] if key else cells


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
