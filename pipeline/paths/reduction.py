"""Figure 2 of the paper: every MIN or MAX, SUM or PROD problem as a sum of non-negative costs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import RarepathError

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Problem = Literal["min-sum", "max-sum", "min-prod", "max-prod"]


class Adjacency(NamedTuple):
    """Edges grouped by one end. Those of state `i` are `first[i]:first[i + 1]`."""

    first: Integers  # (states + 1,)
    neighbour: Integers  # (edges,), the other end
    gain: Floats  # (edges,)


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """A graph on the states 0 to `states` - 1, whose best path has the least or greatest cost."""

    states: int
    source: Integers  # (edges,)
    target: Integers
    cost: Floats  # never negative
    monotone: bool  # True for MIN-SUM; False for MAX-SUM, which is inversely monotone
    log_sign: int  # a cost is `log_sign * log(weight)`, or the weight itself where this is 0

    @property
    def gain(self) -> Floats:
        """The costs, signed so that more is better in both kinds of space."""
        return -self.cost if self.monotone else self.cost

    @cached_property
    def incoming(self) -> Adjacency:
        return self._grouped(self.target, self.source)

    @cached_property
    def outgoing(self) -> Adjacency:
        return self._grouped(self.source, self.target)

    def value(self, cost: float) -> float:
        """Undo the reduction: the sum or the product of the weights on a path of this cost."""
        return float(np.exp(self.log_sign * cost)) if self.log_sign else cost

    def check(self, states: ArrayLike, hops: int | None) -> None:
        """Refuse a search that names a state outside the graph, or a negative hop count."""
        named = np.asarray(states)
        outside = named[(named < 0) | (named >= self.states)]
        if outside.size:
            raise RarepathError(f"no state {outside[0]} in a graph of {self.states} states")
        if hops is not None and hops < 0:
            raise RarepathError(f"a path cannot have {hops} hops")

    def _grouped(self, end: Integers, other: Integers) -> Adjacency:
        order = np.argsort(end, kind="stable")
        first = np.searchsorted(end[order], np.arange(self.states + 1))
        return Adjacency(first, other[order], self.gain[order])


def reduce(
    problem: Problem,
    source: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike,
    *,
    states: int | None = None,
) -> SearchSpace:
    """Reduce a problem on the edges `source[e] -> target[e]` to MIN-SUM or MAX-SUM.

    In a product, a weight of 0 means that there is no edge, as it does in a Markov chain.

    >>> reduce("max-prod", [0, 1], [1, 2], [0.5, 0.25]).monotone
    True
    """
    if problem not in get_args(Problem):
        raise RarepathError(f"no problem {problem!r}; choose one of {', '.join(get_args(Problem))}")
    tails, heads = np.array(source, np.int64), np.array(target, np.int64)
    weights = np.array(weight, np.float64)
    if not (weights.ndim == 1 and tails.shape == heads.shape == weights.shape):
        raise RarepathError("source, target and weight must hold one value for each edge")
    wrong = np.flatnonzero(~((weights >= 0) & (weights < math.inf)))
    if wrong.size:
        raise RarepathError(
            f"the edge {tails[wrong[0]]} -> {heads[wrong[0]]} weighs {weights[wrong[0]]}; "
            "weights must be finite and not negative"
        )
    ends = np.concatenate([tails, heads])
    states = int(ends.max(initial=-1)) + 1 if states is None else states
    minimise, log_sign = problem.startswith("min"), 0
    if problem.endswith("prod"):
        tails, heads, weights = (column[weights > 0] for column in (tails, heads, weights))
        log_sign = _log_sign(weights, minimise)
        weights = np.abs(np.log(weights))
    space = SearchSpace(states, tails, heads, weights, minimise == (log_sign >= 0), log_sign)
    space.check(ends, None)
    return space


def _log_sign(weights: Floats, minimise: bool) -> int:
    """The sign that makes every logarithm non-negative."""
    below, above = (weights < 1).any(), (weights > 1).any()
    if below and above:
        raise RarepathError(
            f"the weights of a product lie on both sides of 1 ({weights.min()} to "
            f"{weights.max()}), so a cycle could improve a path for ever; "
            "they must all be in [0, 1] or all in [1, inf)"
        )
    # Weights that are all 1 belong to both ranges: take the one that is monotone.
    return 1 if above or (minimise and not below) else -1
