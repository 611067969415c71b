"""Reach: the first paper's metrics, of which Metric 1 says how hard a window's end is to reach."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.arrays import Floats
from pipeline.runs import runs
from pipeline.signals.interface import Signal
from pipeline.signals.observations import ModelView, Observations, Windows
from pipeline.signals.order import ORDER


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
    judges = False  # it finds no incident that other signals miss
    searches = True

    def measure(self, seen: Observations) -> Measures:
        return search(seen.model, seen.window)


def search(model: ModelView, windows: Windows) -> Measures:
    firsts, run = runs(windows)
    metrics = model.scorer.score(model.current_windows(windows[firsts]))
    return Measures(*(getattr(metrics, name)[run] for name in Measures._fields))
