"""Reach: the first paper's metrics, of which Metric 1 says how hard a window's end is to reach."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.runs import runs
from pipeline.signals.baselines import Training
from pipeline.signals.interface import Signal
from pipeline.signals.observations import ModelView, Observations, Traits, Windows
from pipeline.signals.order import ORDER

WEIGHT = 0.1  # for each nat above the ordinary level
# `update` decides what is suspect before the search, and must allow for this much more.
REACH_CAP = 0.25


class Measures(NamedTuple):
    log_trajectory: Floats
    log_metric1: Floats
    metric2: Floats
    log_metric3: Floats
    log_metric3_gamma: Floats


@dataclass(frozen=True)
class Reach(Signal[Measures]):
    name = "reach"
    kind = ORDER
    measures = Measures
    published = Measures._fields
    searches = True

    level: float = 0.0

    def measure(self, seen: Observations) -> Measures:
        return search(seen.model, seen.window)

    def fit(self, training: Training) -> Self:
        return replace(self, level=training.rare_level(-pl.col("log_metric1")))

    def weigh(self, measured: Measures, traits: Traits | None = None) -> Floats:
        return np.clip(WEIGHT * (-measured.log_metric1 - self.level), 0, REACH_CAP)


def search(model: ModelView, windows: Windows) -> Measures:
    firsts, run = runs(windows)
    metrics = model.scorer.score(model.current_windows(windows[firsts]))
    return Measures(*(getattr(metrics, name)[run] for name in Measures._fields))
