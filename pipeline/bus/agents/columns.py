"""The columns that the bus adds to records, and how an agent finds the version that they name."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.redis.models import Models
from pipeline.bus.step import Output
from pipeline.columns import extended, without
from pipeline.detector.model.version import Model

SOURCE = ("partition", "offset", "line")
STAMP = ("epoch", "version")  # a Redis that was emptied or restored reuses version numbers
GONE = -1

log = logging.getLogger(__name__)


def stamped(frame: pl.DataFrame, epoch: int, model: Model) -> pl.DataFrame:
    rows = len(frame)
    return extended(
        without(frame, *STAMP), epoch=np.full(rows, epoch), version=np.full(rows, model.version)
    )


def named_versions(frame: pl.DataFrame, epoch: int) -> Integers:
    return np.where(frame["epoch"].to_numpy() == epoch, frame["version"].to_numpy(), GONE)


def by_version(
    frame: pl.DataFrame, versions: Integers, models: Models, output: Output
) -> Iterator[tuple[Model, pl.DataFrame]]:
    """The rows of each version, oldest first. The live one stands in for one that is gone."""
    distinct = np.unique(versions).tolist()
    for version in distinct:
        rows = frame if len(distinct) == 1 else frame[np.flatnonzero(versions == version)]
        if model := models.version(version):
            yield model, rows
        elif model := models.live():
            log.warning("%d records name a model that is gone; the live one is used", len(rows))
            output.count(missed_version=len(rows))
            yield model, rows
        else:
            log.error("%d records are dropped, as Redis was emptied of their model", len(rows))
            output.count(dropped=len(rows))
