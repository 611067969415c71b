"""The max-plus recurrence for one source, keeping every layer so as to trace the paths back."""

import numpy as np

from pipeline.arrays import Floats
from pipeline.paths.reduction import Incoming, SearchSpace
from pipeline.paths.result import Path, SearchResult


def dynamic_programme(
    space: SearchSpace, source: int, target: int | None, hops: int
) -> SearchResult:
    """A layer stands for OPEN, and each node that is reached before the last layer is expanded."""
    edges = space.incoming
    entered = np.flatnonzero(np.diff(edges.first))
    first = edges.first[entered]
    gains = np.full((hops + 1, space.states), -np.inf)
    gains[0, source] = 0.0
    for depth in range(hops):
        offers = gains[depth][edges.origin] + edges.gain
        gains[depth + 1][entered] = np.maximum.reduceat(offers, first)

    reached = gains > -np.inf
    goals = np.flatnonzero(reached[hops]).tolist() if target is None else [target]
    paths = {goal: _trace(edges, gains, goal) for goal in goals if reached[hops, goal]}
    widths = reached.sum(axis=1)
    return SearchResult(paths, int(widths[:-1].sum()), int(widths.max()))


def _trace(edges: Incoming, gains: Floats, goal: int) -> Path:
    states = [goal]
    for layer in gains[-2::-1]:
        into = slice(edges.first[states[-1]], edges.first[states[-1] + 1])
        origins = edges.origin[into]
        states.append(int(origins[np.argmax(layer[origins] + edges.gain[into])]))
    return Path(tuple(reversed(states)), abs(float(gains[-1, goal])))
