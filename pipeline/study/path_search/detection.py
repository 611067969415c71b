"""How well each score finds the attacks: Figures 7 and 8."""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.detector.stages.assign import SLICE
from pipeline.markov import PADDING, Chain, TrajectoryScorer, TransitionCounts
from pipeline.study.baselines import rarities, similarity_cost
from pipeline.study.path_search.stream import Stream
from pipeline.study.ranking import Ranking, Truth

REFRESH = 1000  # records between versions of a chain that goes on learning


def rankings(stream: Stream, hops: int, *, learning: bool = False) -> dict[str, Ranking]:
    """With `learning`, the chain counts every test transition once it has been scored."""
    scorer, windows = TrajectoryScorer(stream.chain, hops), stream.windows(hops)
    step, parts = REFRESH if learning else SLICE, []
    for start in range(0, len(windows), step):
        part = windows[start : start + step]
        parts.append(_scores(scorer, part))
        if learning:
            last_hops = part[part[:, -2] != PADDING, -2:]
            counts = scorer.chain.counts + TransitionCounts.of(*last_hops.T)
            scorer = TrajectoryScorer(Chain(counts), hops)
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    scores["similarity"] = stream.test.select(similarity_cost(hops)).to_series().to_numpy()
    truth = Truth(stream.test["label"])
    return {name: truth.rank(values) for name, values in scores.items()}


def _scores(scorer: TrajectoryScorer, windows: Integers) -> dict[str, Floats]:
    metrics = scorer.score(windows)
    return {
        "metric1": -metrics.log_metric1,
        "metric2": -metrics.log_metric2,
        "metric3": -metrics.log_metric3,
        "metric3_gamma": -metrics.log_metric3_gamma,
        "trajectory": -metrics.log_trajectory,
        **rarities(scorer.chain, windows),
    }
