"""The third stage: the k-hop searches, Metrics 1 to 3, and the final score."""

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.columns import extended
from pipeline.detector.model.version import Model
from pipeline.detector.policy.threshold import IMPOSSIBLE
from pipeline.detector.settings import Score
from pipeline.kinds import KIND_NAMES
from pipeline.signals.metrics import Metrics, search

METRICS = Metrics._fields
# Published with every score. Readers of `--scores` may count columns, so these keep their places.
MEASURES = (
    "distance", "isolation", "unfamiliar", *METRICS, "dwell", "repeats", "order", "entropy",
    "duration_surprise", "pace", "fan_out", "rhythm", "period", "uploaded", "spread",
)  # fmt: skip
# The kinds that a single record can be evidence of.
EVIDENCE = tuple(kind for kind in KIND_NAMES[::-1] if kind not in ("intrusion", "change"))


def _cost(log_probability: str) -> pl.Expr:
    return (0.0 - pl.col(log_probability)).clip(upper_bound=IMPOSSIBLE)


# Higher is stranger, whereas the paper's metrics are low for anomalies.
SCORES: dict[Score, pl.Expr] = {
    "default": pl.col("ranked"),
    "distance": pl.col("distance"),
    "dwell": pl.col("dwell"),
    "trajectory": _cost("log_trajectory"),
    "metric1": _cost("log_metric1"),
    "metric2": 1 - pl.col("metric2"),
    "metric3": _cost("log_metric3"),
    "metric3_gamma": _cost("log_metric3_gamma"),
    "entropy": pl.col("entropy"),
    "duration": pl.col("duration_surprise"),
}


def score(model: Model, trajectories: pl.DataFrame, *, metrics: bool = True) -> pl.DataFrame:
    """Add `score` and `model_version`, and the METRICS unless nobody reads them."""
    searched = _searched(model, trajectories) if metrics else trajectories
    scores = selected_score(model, searched)
    return extended(searched, score=scores, model_version=np.full(len(scores), model.version))


def selected_score(model: Model, trajectories: pl.DataFrame) -> Floats:
    """The score that the settings select, with a search only if it needs one."""
    needed = SCORES[model.settings.score].meta.root_names()
    present = all(name in trajectories for name in needed)
    return _scores(model, trajectories if present else _searched(model, trajectories))


def _searched(model: Model, trajectories: pl.DataFrame) -> pl.DataFrame:
    return extended(trajectories, **search(model, trajectories["window"].to_numpy())._asdict())


def _scores(model: Model, searched: pl.DataFrame) -> Floats:
    return (
        searched.select_seq(SCORES[model.settings.score]).to_series().to_numpy().astype(np.float64)
    )
