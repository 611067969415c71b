"""Decoded JSON records, flat or nested, turned into columns of cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import orjson
import polars as pl

from pipeline.records import limits
from pipeline.records.convert import Haul, convert
from pipeline.records.formats import Format, plain
from pipeline.records.recognise import KNOWN_NAMES, Match, recognise

_LEAVES = frozenset(map(plain, KNOWN_NAMES))
_BRANCHES = frozenset(
    plain(name[:end]) for name in KNOWN_NAMES for end, letter in enumerate(name) if letter == "."
)
_NONE = type(None)
_TYPES: dict[type[pl.DataType], set[type]] = {
    pl.Float64: {float, int, _NONE},
    pl.Boolean: {bool, _NONE},
    pl.String: {str, _NONE},
}

Columns = dict[str, Sequence[Any]]


@dataclass
class Objects:
    """Decoded JSON values, each with its place."""

    places: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)

    def decode(self, places: Sequence[int], texts: Sequence[str], haul: Haul) -> None:
        for place, text in zip(places, texts, strict=True):
            try:
                self.values.append(orjson.loads(text))
                self.places.append(place)
            except orjson.JSONDecodeError as error:
                haul.rejections.append((place, f"not valid JSON: {error.msg}"))

    def read(self, forced: str | None, haul: Haul) -> None:
        """Add the records to `haul`. Work is done once per set of keys and once per format."""
        parts: dict[Format, list[tuple[Match, Columns]]] = defaultdict(list)
        for columns in _flatten({"#": self.places, "": self.values}, [""], wrapped=False):
            found = recognise(columns.keys() - {"#"}, forced)
            if isinstance(found, Match):
                parts[found.format].append((found, columns))
            elif found:
                haul.skipped[found] += len(columns["#"])
            else:
                what = "not an object" if "" in columns else f"of no {forced or 'known'} format"
                haul.rejections += ((place, f"JSON that is {what}") for place in columns["#"])
        for format, matched in parts.items():
            convert(format, _cells(format, matched), haul)


def _flatten(columns: Columns, closed: list[str], wrapped: bool) -> Iterator[Columns]:
    """Open the columns named in `closed`, and part the records so that each part has the same keys.

    Columns go by plain name, and `#` holds the places. A name that no format reads has no cells.
    """
    if not closed:
        yield columns
        return
    branch, *closed = closed
    shapes: dict[tuple[str, ...] | None, list[int]] = defaultdict(list)
    for row, value in enumerate(columns[branch]):
        shapes[tuple(value) if type(value) is dict else None].append(row)
    for keys, rows in shapes.items():
        part = {
            name: [cells[row] for row in rows] if cells and len(shapes) > 1 else cells
            for name, cells in columns.items()
        }
        if keys is None:
            yield from _flatten(part, closed, wrapped)
            continue
        records = part.pop(branch)
        if not branch and len(keys) == 1 and not wrapped:
            part[branch] = list(map(itemgetter(keys[0]), records))
            yield from _flatten(part, [branch], wrapped=True)
            continue
        names = {branch + name: key for key in reversed(keys) if (name := plain(key))}
        read = {name: key for name, key in names.items() if name in _LEAVES or name in _BRANCHES}
        part |= dict.fromkeys(names, ())
        part |= {name: list(map(itemgetter(key), records)) for name, key in read.items()}
        opened = [name for name in read if name in _BRANCHES and name not in closed]
        yield from _flatten(part, closed + opened, wrapped)


def _cells(format: Format, matched: list[tuple[Match, Columns]]) -> pl.DataFrame:
    places = [place for _, columns in matched for place in columns["#"]]
    series = [pl.Series("line", places, pl.Int64)]
    for name, dtype in format.dtypes.items():
        if any(name in found.sources for found, _ in matched):
            cells: list[Any] = []
            for found, columns in matched:
                source = found.sources.get(name)
                cells += columns[source] if source else [None] * len(columns["#"])
            if set(map(type, cells)) <= _TYPES[dtype]:
                series.append(pl.Series(name, cells, dtype))
            else:
                series.append(pl.Series(name, list(map(_text, cells)), pl.String))
    return pl.DataFrame(series).sort("line")


def _text(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)  # as Zeek writes a set in TSV
    if isinstance(value, dict | list):
        return "(a nested value)".ljust(limits.TEXT_LENGTH + 1, ".")  # which no field accepts
    return None if value is None else str(value)
