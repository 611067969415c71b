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
    """These fields of records of one format, with their places as `line`."""
    format, places = parts[0].format, [place for part in parts for place in part.places]
    columns = [pl.Series("line", places, pl.Int64)]
    for name, dtype in format.dtypes.items():
        if name in names:
            cells: list[Any] = []
            for part in parts:
                cells += part.cells(name)
            columns.append(_column(name, _picked(cells, format.listed.get(name)), dtype))
    return pl.DataFrame(columns)


def in_order(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The cells of one format as one frame with a rising `line`. A column may become text."""
    frame = frames[0]
    if len(frames) > 1:
        texts = {column.name for part in frames for column in part if column.dtype == pl.String}
        frames = [
            pl.DataFrame([_as_text(column) if column.name in texts else column for column in part])
            for part in frames
        ]
        frame = pl.concat(frames, how="diagonal")
    is_sorted = frame["line"].is_sorted()
    return frame.rechunk() if is_sorted else frame.sort("line", maintain_order=True)


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    return pl.Series(cells.name, list(map(_text, cells.to_list())), pl.String)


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
