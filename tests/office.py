"""The simulated office through the detector, for the tests and the benchmarks."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.ranking.batch import Policy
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


def observe(tracker, model, assigned):
    """What the signals are given for these records, with no rules of the user's."""
    return tracker.observe(assigned, model.relations, Policy(), model.knows_relations)[0]


def run(checkpoint, office, attacks=(), **options) -> pl.DataFrame:
    """Everything after the first week, with `day` counted from the start of the run."""
    records = pl.concat(scored(Detector(checkpoint, **options), later_weeks(office, attacks)))
    return records.with_columns(day=((END - office.start) // DAY).cast(pl.Int64))


def alerts_each_day(hosts, seed) -> Counter[str]:
    """The alerts that open in two weeks with no attack and no model to start from."""
    detector, alerter, days = Detector(DetectorSettings()), Alerter(AlertSettings()), Counter()
    for batch in simulate(Office(hosts, 14, seed)):
        for part in detector.process(batch):
            opened = (a for a in alerter.follow(part, 0) if a["rarepath"]["status"] == "open")
            days.update(alert["@timestamp"][:10] for alert in opened)
    assert detector.counts["scored"] > 8 * detector.counts["warming"]
    return days
