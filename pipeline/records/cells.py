"""The values of decoded JSON records, as columns of cells."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipeline.records import limits
from pipeline.records.formats.format import Format


@dataclass(slots=True)
class FlatRecords:
    """Records of one format whose values stand in the same order."""

    format: Format
    width: int  # values in a record
    fields: dict[str, int]  # the index of each among them
    places: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # record after record

    def cells(self, name: str) -> list[Any]:
        if name not in self.fields:
            return [None] * len(self.places)
        return self.values[self.fields[name] :: self.width]


def as_frame(parts: Sequence[FlatRecords], names: Collection[str]) -> pl.DataFrame:
    """These fields of records of one format, with their places as a rising `line`."""
    format, places = parts[0].format, [place for part in parts for place in part.places]
    columns = [pl.Series("line", places, pl.Int64)]
    for name, dtype in format.dtypes.items():
        if name in names:
            cells: list[Any] = []
            for part in parts:
                cells += part.cells(name)
            columns.append(_column(name, _picked(cells, format.listed.get(name)), dtype))
    frame = pl.DataFrame(columns)
    return frame if frame["line"].is_sorted() else frame.sort("line", maintain_order=True)


def _picked(cells: list[Any], key: str | None) -> list[Any]:
    """In place of a list of objects, the text that they have under `key`."""

    def texts(items: list[Any]) -> str:
        values = (item.get(key) if type(item) is dict else item for item in items)
        return ",".join(value for value in values if type(value) is str)

    return [texts(cell) if type(cell) is list else cell for cell in cells] if key else cells


def _column(name: str, cells: list[Any], dtype: type[pl.DataType]) -> pl.Series:
    # Polars refuses a cell of another type, except that it would take a boolean for a number.
    if dtype != pl.Float64 or bool not in set(map(type, cells)):
        with suppress(TypeError):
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
