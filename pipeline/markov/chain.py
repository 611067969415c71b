"""One version of the Markov chain: M[i][j] = n[i][j] / n[i]."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers
from pipeline.markov.counts import TransitionCounts
from pipeline.markov.index import ABSENT, Index
from pipeline.paths import Algorithm, Problem, SearchSpace, reduce, search

PADDING = -1  # stands in a window for the states before an entity's first


class Trajectory(NamedTuple):
    states: tuple[int, ...]
    log_probability: float


class Chain:
    """An immutable chain. Look-ups take arrays of any ids; an unknown id has counts of 0.

    A state's position is its place in `states`. The search spaces number states by position.
    """

    def __init__(self, counts: TransitionCounts) -> None:
        self.counts = counts
        self.total = counts.total
        self.states: Integers = np.unique(np.concatenate([counts.source, counts.target]))
        self._states = Index(self.states)
        self._source, self._target = self.position(counts.source), self.position(counts.target)
        self._edges = Index(self._edge_key(self._source, self._target))
        # Each of these tables ends in one more entry, which is where ABSENT (-1) points.
        self._out = np.bincount(self._source, counts.count, len(self.states) + 1).astype(float)
        self._in = np.bincount(self._target, counts.count, len(self.states) + 1).astype(float)
        self._count = np.append(counts.count, 0.0)

    def position(self, states: ArrayLike) -> Integers:
        """The position of each state, or -1."""
        return self._states.find(states)

    def edge_count(self, source: ArrayLike, target: ArrayLike) -> Floats:
        return self._count[self._edge(self.position(source), self.position(target))]

    def out_count(self, states: ArrayLike) -> Floats:
        return self._out[self.position(states)]

    def in_count(self, states: ArrayLike) -> Floats:
        return self._in[self.position(states)]

    def edge_rarity(self, source: ArrayLike, target: ArrayLike) -> Floats:
        """The paper's normalised transition probability, n[i][j] / sum(n). Low is rare."""
        return self.edge_count(source, target) / (self.total or 1.0)

    def node_rarity(self, states: ArrayLike) -> Floats:
        """The paper's occurrence frequency: the share of transitions that arrive at each state."""
        return self.in_count(states) / (self.total or 1.0)

    def trajectory_cost(self, windows: Integers) -> Floats:
        """-log of equation 6 for each row of state ids, leaving out the hops from PADDING.

        Hops are summed in the order that the searches use, so a best path ties to the last bit.
        """
        positions = self.position(windows)
        costs = self._cost[self._edge(positions[:, :-1], positions[:, 1:])]
        costs[windows[:, :-1] == PADDING] = 0.0
        return np.add.accumulate(costs, axis=1)[:, -1]

    @cached_property
    def most_probable_space(self) -> SearchSpace:
        return self._space("max-prod")

    @cached_property
    def least_probable_space(self) -> SearchSpace:
        return self._space("min-prod")

    def most_probable(
        self, source: int, target: int, hops: int, algorithm: Algorithm = "dp"
    ) -> Trajectory | None:
        """Problem 1: the most probable trajectory of exactly `hops` hops, if there is any."""
        return self._best(self.most_probable_space, source, target, hops, algorithm)

    def least_probable(
        self, source: int, target: int, hops: int, algorithm: Algorithm = "dp"
    ) -> Trajectory | None:
        """Problem 2: the least probable one, over transitions that have been seen."""
        return self._best(self.least_probable_space, source, target, hops, algorithm)

    def _best(
        self, space: SearchSpace, source: int, target: int, hops: int, algorithm: Algorithm
    ) -> Trajectory | None:
        start, goal = self.position([source, target]).tolist()
        if ABSENT in (start, goal):
            return None
        path = search(space, start, goal, hops=hops, algorithm=algorithm).path
        if path is None:
            return None
        return Trajectory(tuple(self.states[list(path.states)].tolist()), 0.0 - path.cost)

    def _space(self, problem: Problem) -> SearchSpace:
        # The floor keeps an edge whose count has faded so far that the quotient underflows.
        probability = np.maximum(self.counts.count / self._out[self._source], np.finfo(float).tiny)
        return reduce(problem, self._source, self._target, probability, states=len(self.states))

    @cached_property
    def _cost(self) -> Floats:
        return np.append(self.most_probable_space.cost, np.inf)

    def _edge(self, source: Integers, target: Integers) -> Integers:
        return self._edges.find(self._edge_key(source, target))

    def _edge_key(self, source: Integers, target: Integers) -> Integers:
        # The spare column keeps a pair with an ABSENT end apart from every edge.
        return source * (len(self.states) + 1) + target
