"""The first paper's metrics. They need a path search, so the `score` stage measures them."""

from typing import NamedTuple

from pipeline.arrays import Floats
from pipeline.runs import runs
from pipeline.signals.order import Windows
from pipeline.signals.states import ModelView


class Metrics(NamedTuple):
    log_trajectory: Floats
    log_metric1: Floats
    metric2: Floats
    log_metric3: Floats
    log_metric3_gamma: Floats


def search(model: ModelView, windows: Windows) -> Metrics:
    firsts, run = runs(windows)
    metrics = model.scorer.score(model.current_windows(windows[firsts]))
    return Metrics(*(getattr(metrics, name)[run] for name in Metrics._fields))
