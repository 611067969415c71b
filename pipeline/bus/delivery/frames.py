"""Joining and ordering wide frames, on which each query and each copy is costly."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from pipeline.arrays import Integers


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of all the frames, with nulls for the columns that some of them lack."""
    try:
        return reduce(pl.DataFrame.vstack, frames)
    except (pl.exceptions.ShapeError, pl.exceptions.SchemaError):
        return pl.concat(frames, how="diagonal_relaxed")


def reordered(frame: pl.DataFrame, order: Integers) -> pl.DataFrame:
    """The frame's rows in this order. They are not copied if they have it already."""
    return frame.rechunk()[order] if np.any(np.diff(order) < 0) else frame
