"""Work on a column of texts, done once for each distinct text."""

from collections.abc import Callable

import polars as pl

MIN_TEXTS = 4000  # In a shorter column, the fixed cost of the extra queries outweighs the gain.
_PROBED = 500  # texts at the top of a column


def is_repetitive(texts: pl.Series) -> bool:
    """Whether `once_for_each` is likely to save time. It gives the same result either way."""
    return len(texts) >= MIN_TEXTS and texts.head(_PROBED).n_unique() <= _PROBED * 0.8


def once_for_each(
    texts: pl.Series, work: Callable[[pl.Series], list[pl.Series]]
) -> list[pl.Series]:
    """The columns that `work` makes of the texts, in which a row must follow from its text."""
    distinct = texts.unique()
    known = distinct.drop_nulls()
    if distinct.has_nulls():
        distinct = pl.concat([known, known.clear(1)])
    columns, rows = [], None
    for column in work(distinct):
        if column.dtype == pl.String and column.equals(distinct):
            columns.append(texts.alias(column.name))
            continue
        if rows is None:
            rows = texts.cast(pl.Enum(known)).to_physical().cast(pl.UInt32)
            rows = rows.fill_null(len(known)) if rows.has_nulls() else rows
        columns.append(column.gather(rows))
    return columns
