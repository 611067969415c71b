"""Changing a batch without a query, whose fixed cost can exceed that of a stage.

Where a stage needs one, it calls `select_seq` or `with_columns_seq`. Those stay in the caller's
thread, and waking Polars's threads would take longer than a small batch does.
"""

from typing import Any

import polars as pl

from pipeline.arrays import Flags


def extended(batch: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """The batch with these arrays as new columns."""
    return batch.hstack([pl.Series(name, values) for name, values in columns.items()])


def without(batch: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The batch without these columns. A name that it lacks is ignored."""
    kept = batch.clone()
    for name in set(names).intersection(batch.columns):
        kept.drop_in_place(name)
    return kept


def filtered(batch: pl.DataFrame, kept: Flags | pl.Series) -> pl.DataFrame:
    """The marked rows. It goes column by column, and so does not wait for Polars's threads."""
    mask = pl.Series(kept)
    return pl.DataFrame([column.filter(mask) for column in batch.get_columns()])


def compacted(table: pl.DataFrame) -> pl.DataFrame:
    """The table with its texts copied.

    A text in Polars keeps alive the whole batch that it came with. So without a copy, a table that
    takes a few rows from each batch grows for ever, whatever its length.
    """
    return table.with_columns(pl.col(pl.String) + "")
