"""The values that columns of cells hold, and which of the cells hold none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import polars as pl

from pipeline.records import addresses, queries, times
from pipeline.records.distinct import is_repetitive, once_for_each
from pipeline.records.fields import ADDRESS, TIME, Field, trimmed
from pipeline.records.formats.format import Format


@dataclass(frozen=True)
class TextField:
    """The expressions for a field whose cells are text."""

    name: str
    kind: Field
    day_first: bool
    # The trimmed cell; then its value and `NAME cell`; then its facts and `NAME fits`.
    steps: tuple[list[pl.Expr], list[pl.Expr], list[pl.Expr]]


def text_field(format: Format, name: str, facts: Sequence[pl.Expr]) -> TextField:
    kind, text = format.fields[name], pl.col(name)
    value, fits = kind.value(text), kind.fits(text)
    values = [] if value is None else [value.alias(name), text.alias(f"{name} cell")]
    following = [*facts] if fits is None else [*facts, fits.alias(f"{name} fits")]
    return TextField(name, kind, format.day_first, ([trimmed(text)], values, following))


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
    """Several fields share one query, since a query has a fixed cost."""
    fields = [texts[column.name] for column in columns]
    steps = ([*chain(*step)] for step in zip(*(field.steps for field in fields), strict=True))
    read = queries.run(pl.DataFrame(columns), steps)
    found = dict(zip(read.columns, read.get_columns(), strict=True))
    flags = []
    for field in fields:
        name = field.name
        cell, fits = found.pop(f"{name} cell", found[name]), found.pop(f"{name} fits", None)
        if field.kind is TIME:
            found[name] = times.from_text(cell, field.day_first)
        elif fits is not None and field.kind is ADDRESS:
            found[name] = addresses.with_ipv6_spelled(cell, is_ipv4=fits)
        elif fits is not None and not fits.all():
            flags.append((~fits.fill_null(True)).alias(f"{name} unread"))
        if not field.kind.takes_anything and (unread := _unread(cell, found[name])):
            flags += unread
            if name.endswith("_ip"):  # a cell that is no address may still tell what the record is
                found[name] = found[name].fill_null(cell)
    return [*found.values(), *flags]


def _unread(cells: pl.Series, values: pl.Series) -> list[pl.Series]:
    """The flags of the cells that are set and have no value, unless there is no such cell."""
    if values.null_count() == cells.null_count():
        return []
    return [(values.is_null() & cells.is_not_null()).alias(f"{values.name} unread")]
