"""The values that columns of cells hold, and which of the cells hold none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from pipeline.records import addresses, times
from pipeline.records.distinct import is_repetitive, once_for_each
from pipeline.records.fields import ADDRESS, TIME, Field, trimmed
from pipeline.records.formats.format import Format


@dataclass(frozen=True)
class TextField:
    """The expressions for a field whose cells are text, in the order of their use."""

    name: str
    kind: Field
    day_first: bool
    cell: pl.Expr
    value: pl.Expr | None  # None if the cell is the value, or if no expression can read it
    following: list[pl.Expr]  # from the value alone: its facts, and perhaps `NAME fits`


def text_field(format: Format, name: str, facts: Sequence[pl.Expr]) -> TextField:
    kind, cell = format.fields[name], pl.col(name)
    fits = kind.fits(cell)
    following = [*facts, *([] if fits is None else [fits.alias(f"{name} fits")])]
    value = kind.value(cell)
    value = None if value is None else value.alias(name)
    return TextField(name, kind, format.day_first, trimmed(cell), value, following)


def read_values(
    format: Format, texts: Mapping[str, TextField], cells: Sequence[pl.Series]
) -> dict[str, pl.Series]:
    """The value of each field, and the facts that follow from it alone.

    A field of which some text is no value also gets the flags `NAME unread`.
    """
    columns, together = [], []
    for column in cells:
        if column.name not in texts and format.fields.get(column.name) is TIME:
            columns += [value := times.from_number(column), *_unread(column, value)]
        elif column.name not in texts:
            columns.append(column)
        elif is_repetitive(column):
            columns += once_for_each(column, partial(_read_texts, texts))
        else:
            together.append(column)
    columns += _read_texts(texts, *together) if together else []
    return {column.name: column for column in columns}


def _read_texts(texts: Mapping[str, TextField], *columns: pl.Series) -> list[pl.Series]:
    """Several fields share each query, since a query has a fixed cost."""
    fields = [texts[column.name] for column in columns]
    cells = pl.DataFrame(columns).select(field.cell for field in fields)
    values = [field.value for field in fields if field.value is not None]
    read = cells.with_columns(values) if values else cells.clone()
    for index, field in enumerate(fields):
        if field.kind is ADDRESS:
            read.replace_column(index, addresses.canonical(cells.to_series(index)))
        elif field.kind is TIME:
            read.replace_column(index, times.from_text(cells.to_series(index), field.day_first))
    if following := [expression for field in fields for expression in field.following]:
        read = read.with_columns(following)

    found = {column.name: column for column in read.get_columns()}
    flags = []
    for field, cell in zip(fields, cells.get_columns(), strict=True):
        name, value, fits = field.name, found[field.name], found.pop(f"{field.name} fits", None)
        if fits is not None and not fits.all():
            flags.append((~fits.fill_null(True)).alias(f"{name} unread"))
        elif not field.kind.takes_anything and (unread := _unread(cell, value)):
            flags += unread
            if name.endswith("_ip"):  # a cell that is no address may still tell what the record is
                found[name] = value.fill_null(cell)
    return [*found.values(), *flags]


def _unread(cells: pl.Series, values: pl.Series) -> list[pl.Series]:
    """The flags of the cells that are set and have no value, unless there is no such cell."""
    if values.null_count() == cells.null_count():
        return []
    return [(values.is_null() & cells.is_not_null()).alias(f"{cells.name} unread")]
