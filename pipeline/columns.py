"""Adding and dropping a batch's columns without a query, which can cost more than a stage."""

from typing import Any

import polars as pl


def extended(batch: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """As `with_columns`, for finished arrays under new names."""
    return batch.hstack([pl.Series(name, values) for name, values in columns.items()])


def without(batch: pl.DataFrame, *names: str) -> pl.DataFrame:
    """As `drop`, for those of the columns that the batch has."""
    kept = batch.clone()
    for name in set(names).intersection(batch.columns):
        kept.drop_in_place(name)
    return kept


def compacted(table: pl.DataFrame) -> pl.DataFrame:
    """With its texts copied. A text in Polars keeps alive the whole batch that it came with, so a
    table that takes a few rows from each batch grows for ever, whatever its length."""
    return table.with_columns(pl.col(pl.String) + "")
