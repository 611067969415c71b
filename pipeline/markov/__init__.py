"""The extensible Markov model and its metrics."""

from pipeline.markov.chain import PADDING, Chain, Trajectory
from pipeline.markov.counts import TransitionCounts
from pipeline.markov.metrics import TIE, Metrics
from pipeline.markov.scorer import TrajectoryScorer

__all__ = [
    "PADDING",
    "TIE",
    "Chain",
    "Metrics",
    "Trajectory",
    "TrajectoryScorer",
    "TransitionCounts",
]
