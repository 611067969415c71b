"""Two common detectors, given the same vectors as pcStream. Needs the `study` extra.

Their settings were the best of a few tried on the public data sets, and beat their defaults.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import polars as pl
from river.anomaly import HalfSpaceTrees
from sklearn.ensemble import IsolationForest

from pipeline.arrays import Floats
from pipeline.detector.learning.fitting import CONTEXT_RECORDS
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import SLICE
from pipeline.detector.tracking.entities import identify
from pipeline.states.encoding import Vectors
from pipeline.study.split import Split

FOREST_SAMPLE = 4096  # records in each tree
TREES, HEIGHT, WINDOW = 25, 12, 2000  # the settings of the half-space trees

Peer = Callable[[Vectors], Floats]


def peer_scores(model: Model, split: Split) -> dict[str, Floats]:
    def encoded(records: pl.DataFrame) -> Vectors:
        return model.encoding.encode(identify(records, model.settings.home_net)).vectors

    baseline = encoded(split.train.gather_every(len(split.train) // CONTEXT_RECORDS + 1))
    peers = {"isolation_forest": _forest(baseline), "half_space_trees": _half_spaces(baseline)}
    return {
        name: np.concatenate([peer(encoded(part)) for part in split.test.iter_slices(SLICE)])
        for name, peer in peers.items()
    }


def _forest(baseline: Vectors) -> Peer:
    forest = IsolationForest(max_samples=min(FOREST_SAMPLE, len(baseline)), random_state=0)
    forest.fit(baseline)
    return lambda vectors: -forest.score_samples(vectors)


def _half_spaces(baseline: Vectors) -> Peer:
    """The trees remember one window, so it is drawn from all over the baseline.

    They learn no further: a flood would fill the window and become the norm.
    """
    low, span = baseline.min(axis=0), np.ptp(baseline, axis=0)
    span[span == 0] = 1

    def features(vector: Vectors) -> dict[int, float]:
        return dict(enumerate(((vector - low) / span).tolist()))

    @lru_cache(maxsize=SLICE)  # the records of a flood are all alike
    def score(vector: bytes) -> float:
        return float(trees.score_one(features(np.frombuffer(vector, np.float32))))

    window = min(WINDOW, len(baseline))
    trees = HalfSpaceTrees(n_trees=TREES, height=HEIGHT, window_size=window, seed=0)
    for vector in baseline[np.linspace(0, len(baseline) - 1, window).astype(int)]:
        trees.learn_one(features(vector))
    return lambda vectors: np.array([score(vector.tobytes()) for vector in vectors])
