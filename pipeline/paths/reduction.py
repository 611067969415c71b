"""Figure 2 of the paper: every MIN or MAX, SUM or PROD problem as a sum of non-negative costs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers
from pipeline.errors import RarepathError

Problem = Literal["min-sum", "max-sum", "min-prod", "max-prod"]


class Incoming(NamedTuple):
    """Edges grouped by target. Those into state `i` are `first[i]:first[i + 1]`."""

    first: Integers  # (states + 1,)
    origin: Integers  # (edges,)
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
    def incoming(self) -> Incoming:
        # NumPy sorts 16-bit keys by radix, in linear time.
        order = np.argsort(self.target.astype(np.min_scalar_type(self.states)), kind="stable")
        first = np.searchsorted(self.target[order], np.arange(self.states + 1))
        return Incoming(first, self.source[order], self.gain[order])

    @cached_property
    def successors(self) -> list[list[tuple[int, float]]]:
        """For each state, the target and the gain of each edge that leaves it."""
        edges: list[list[tuple[int, float]]] = [[] for _ in range(self.states)]
        columns = self.source.tolist(), self.target.tolist(), self.gain.tolist()
        for source, target, gain in zip(*columns, strict=True):
            edges[source].append((target, gain))
        return edges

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
        edge = weights > 0
        tails, heads, weights = tails[edge], heads[edge], weights[edge]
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
