"""JSON records, flat or nested, turned into columns of cells.

Records with the same keys have the same shape. What the keys mean is worked out once per shape, so
a record costs a look-up and a copy of its values for each object that it holds.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import polars as pl

from pipeline.arrays import Integers
from pipeline.records import alike, envelopes
from pipeline.records.cells import FlatRecords, as_frame, in_order
from pipeline.records.convert import ParseResult, convert
from pipeline.records.envelopes import Fault, Rank, Row
from pipeline.records.formats import OWN_OUTPUT, Match, Recogniser
from pipeline.records.formats.format import Format, plain
from pipeline.records.headers import read_headerless

_UNKNOWN = "?"  # stands for all the names that no format has
_OTHER = "some other key"
_MAX_SHAPES = 200  # after one step; so many show that keys are made up of data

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
        self.match: Match | None = None
        self.skipped_as = ""
        self.taken = taken

    def without_unknown(self, keys: tuple[str, ...], recognise: Recogniser) -> Keys:
        """Keys that open in the same way, with one stand-in for all those that no format has."""
        branch, wanted = self.closed[0][0], recognise.wanted
        return tuple(
            [key if not (name := plain(key)) or branch + name in wanted else _OTHER for key in keys]
        )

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
        self._flat: dict[Keys, FlatRecords] = {}
        self._tables: dict[Format, list[pl.DataFrame]] = defaultdict(list)  # from `add_alike`
        self._place = 0  # where the last record stood
        self._present: dict[Format, set[str]] = defaultdict(set)
        self._skipped: dict[str, list[int]] = defaultdict(list)  # places
        self._rows: list[tuple[int, str]] = []  # found as text inside records

    def add_alike(self, places: Integers, texts: pl.Series) -> Integers:
        """Add the records of which many are alike, and return the indices of all other texts.

        The places must rise, and no other record may have one of them.
        """
        left = np.ones(len(texts), bool)
        if len(texts) >= alike.MIN_TEXTS:
            for kind, rows, cells in alike.decode_alike(texts, self._cells_by_field):
                left[rows] = False
                if isinstance(kind, str):
                    self._skipped[kind] += places[rows].tolist()
                else:
                    self._tables[kind].append(
                        pl.DataFrame([pl.Series("line", places[rows]), *cells])
                    )
        return np.flatnonzero(left)

    def decode(self, places: Integers, texts: pl.Series) -> None:
        """Add the record or the fault that each text is."""
        if (places[1:] > places[:-1]).all():
            left = self.add_alike(places, texts)
            places, texts = places[left], texts.gather(left)
        for place, text in zip(places.tolist(), texts.to_list(), strict=True):
            try:
                self.add(place, orjson.loads(text))
            except orjson.JSONDecodeError as error:
                self._out.rejections.append((place, f"not valid JSON: {error.msg}"))

    def add(self, place: int, record: Any) -> None:
        keys = tuple(record) if type(record) is dict else None
        # Places alone put flat records back in order, so only the first of each may be one.
        first, self._place = place != self._place, place
        if first and (flat := self._flat.get(keys)):
            flat.places.append(place)
            flat.values += record.values()
            return
        shape, row = self._flatten(place, record)
        if shape.rank is not Rank.RECORD:
            self._unwrap(place, record, "")
            return
        shape.sink += shape.pick(row)
        is_flat = shape is self._root.next.get(keys)  # it had nothing more to open
        if keys and is_flat and shape.match and keys not in self._flat:
            index = {plain(key): keys.index(key) for key in shape.taken}
            fields = {field: index[source] for field, source in shape.match.sources.items()}
            self._flat[keys] = FlatRecords(shape.match.format, len(keys), fields)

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
            frames = self._tables[format]
            if cells:
                width = 1 + len(format.dtypes)
                fields = {name: index for index, name in enumerate(format.dtypes, 1)}
                parts = [flat for flat in self._flat.values() if flat.format is format]
                parts.append(FlatRecords(format, width, fields, cells[::width], cells))
                frames = [as_frame(parts, self._present[format]), *frames]
            if frames:
                convert(format, in_order(frames), self._out)

    def _cells_by_field(self, record: Any) -> tuple[alike.Kind, dict[str, Any]] | None:
        shape, row = self._flatten(0, record)
        if shape.rank is not Rank.RECORD:
            return None
        if shape.match is None:
            return shape.skipped_as, {}
        format = shape.match.format
        return format, dict(zip(format.dtypes, shape.pick(row)[1:], strict=True))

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
        if keys and len(keys) > 1 and len(parent.next) >= _MAX_SHAPES:
            keys = parent.without_unknown(keys, self.recognise)
            if keys in parent.next:
                return parent.next[keys]
        shape = parent.next[keys] = parent.opened(keys, self.recognise)
        if shape.opens:
            return shape
        found = self.recognise(shape.names.keys(), log=shape.log)
        if isinstance(found, Match):
            at = {field: shape.names[source] for field, source in found.sources.items()}
            shape.pick = _getter([_PLACE, *(at.get(name, _NULL) for name in found.format.dtypes)])
            shape.sink, shape.match = self._cells[found.format], found
            self._present[found.format].update(at)
            # A sensor's event of another type has no start, but is no wrapper either.
            certain = found.complete or {"event", "src_ip"} <= at.keys()
            shape.rank = Rank.RECORD if certain else Rank.DOUBTFUL
        elif found:
            shape.sink, shape.skipped_as = self._skipped[found], found
            certain = found == OWN_OUTPUT or plain("id.orig_h") in shape.names
            shape.rank = Rank.RECORD if certain else Rank.DOUBTFUL
        return shape


def _getter(keys: list[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(keys) > 1:
        return itemgetter(*keys)
    return (lambda value: (value[keys[0]],)) if keys else (lambda _: ())
