"""Hand-made flows through the tracker and the signals, with no model of states."""

import numpy as np
import polars as pl

from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.entities import identify
from pipeline.detector.tracking.tracker import Tracker
from pipeline.ranking.batch import Policy
from pipeline.relations import Relations
from pipeline.signals.behaviour import measure


def new_tracker():
    return Tracker(DetectorSettings(table_memory_mb=32))


def observed(records, relations=None, tracker=None, **policy):
    tracker, relations = tracker or new_tracker(), relations or Relations()
    return tracker.observe(identify(records, ()), relations, Policy(**policy), True)[0]


def measured(records, relations=None, tracker=None, **policy):
    """Every measure of behaviour, as a column."""
    *signals, unnamed_share = measure(observed(records, relations, tracker, **policy))
    columns = {name: values for signal in signals for name, values in signal._asdict().items()}
    return pl.DataFrame(columns | {"unnamed_share": unnamed_share})


def faded(times, amounts, seconds, groups=None):
    """For each record, the sum of its group's amounts so far, each faded by its age."""
    ages = np.subtract.outer(times, times).clip(0)
    together = True if groups is None else np.equal.outer(groups, groups)
    return (np.tril(np.exp(-ages / seconds)) * together * amounts).sum(axis=1)


def faded_distinct(times, keys, seconds):
    """For each record, the keys so far, each faded by the time since it was last used."""
    last, counts = {}, []
    for time, key in zip(times, keys, strict=True):
        last[key] = time
        counts.append(sum(np.exp((used - time) / seconds) for used in last.values()))
    return counts
