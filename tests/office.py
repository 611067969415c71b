"""The simulated office through the detector, for the tests and the benchmarks."""

from collections.abc import Iterator

import polars as pl

from pipeline.detector.embedded import Detector
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, Office, simulate

WEEK = 7 * DAY
END = pl.col("ts") + pl.col("duration").fill_null(0)


def first_week(hosts, seed=0, attacks=()) -> pl.DataFrame:
    return pl.concat(simulate(Office(hosts, 7, seed), attacks))


def trained(hosts, seed=0, **settings) -> Checkpoint:
    return train(first_week(hosts, seed), DetectorSettings(**settings))


def later_weeks(office, attacks=()) -> Iterator[pl.DataFrame]:
    for batch in simulate(office, attacks):
        if len(later := batch.filter(office.start + WEEK < END)):
            yield later


def scored(detector: Detector, batches) -> Iterator[pl.DataFrame]:
    """Each batch with its scores, and with its labels put back."""
    for batch in batches:
        records = pl.concat(part.records for part in detector.process(batch))
        yield records.with_columns(batch["label"])


def run(checkpoint, office, attacks=(), **options) -> pl.DataFrame:
    """Everything after the first week, with `day` counted from the start of the run."""
    records = pl.concat(scored(Detector(checkpoint, **options), later_weeks(office, attacks)))
    return records.with_columns(day=((END - office.start) // DAY).cast(pl.Int64))
