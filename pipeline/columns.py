"""Adding and dropping a batch's columns without a query, which can cost more than a stage."""

from typing import Any

import polars as pl


def extended(batch: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """The batch with these arrays as new columns."""
    return batch.hstack([pl.Series(name, values) for name, values in columns.items()])


def without(batch: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The batch without these columns. A name that it lacks is ignored."""
    kept = batch.clone()
    for name in set(names).intersection(batch.columns):
        kept.drop_in_place(name)
    return kept


def compacted(table: pl.DataFrame) -> pl.DataFrame:
    """The table with its texts copied.

    A text in Polars keeps alive the whole batch that it came with. So without a copy, a table that
    takes a few rows from each batch grows for ever, whatever its length.
    """
    return table.with_columns(pl.col(pl.String) + "")
