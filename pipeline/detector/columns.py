"""Adding finished arrays to a batch."""

from typing import Any

import polars as pl


def extended(batch: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """As `with_columns` for new names, without planning a query, which costs more than a stage."""
    return batch.hstack([pl.Series(name, values) for name, values in columns.items()])
