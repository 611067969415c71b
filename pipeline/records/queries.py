"""Steps that add columns, run as one query with a low fixed cost."""

from collections.abc import Iterable, Sequence

import polars as pl

_AS_WRITTEN = pl.QueryOptFlags.none()  # the optimiser takes longer than a small batch does


def run(
    frame: pl.DataFrame, steps: Iterable[Sequence[pl.Expr]], result: Sequence[pl.Expr] = ()
) -> pl.DataFrame:
    """The frame after these steps, or only the columns of `result` if that is given."""
    query = frame.lazy()
    for step in filter(None, steps):
        query = query.with_columns_seq(*step)
    query = query.select_seq(*result) if result else query
    return query.collect(engine="in-memory", optimizations=_AS_WRITTEN)
