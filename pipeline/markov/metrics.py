"""Equations 6 to 10, in costs: a cost is -log(probability), and inf stands for probability 0."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # which imports its parts when they are first used

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled, compiled_part

TIE = 1e-9  # two probabilities are equal when their logarithms differ by no more than this
FAR = 1e-300  # a Gamma tail below this is about to underflow

# The planes of a row. For each target: the cost of the most probable path to it, and of the least
# probable. Then the first plane sorted, and beside each of its costs the sum of the probabilities
# from there on, in units of that cost's own probability, so that no sum underflows.
PLANES = 4
MOST, LEAST, RANKED, TAIL = range(PLANES)


@dataclass(frozen=True, eq=False)
class Metrics:
    """One value for each window. Low is anomalous; logarithms are natural, and -inf for 0."""

    log_trajectory: Floats  # equation 6
    log_metric1: Floats  # equation 7: Pmax
    log_pmin: Floats
    log_metric2: Floats  # equation 8
    log_metric3: Floats  # equation 10, with the exact sum of equation 9
    log_metric3_gamma: Floats  # equation 10, with the Gamma fit of the paper's experiments

    @property
    def metric2(self) -> Floats:
        """Metric 2 itself, in [0, 1]."""
        return np.exp(self.log_metric2)


@compiled
def summarise(ranked: Floats, tail: Floats, moments: Floats) -> None:
    """From rows of sorted costs, fill in the tail sums and the (mean, variance) of each row."""
    for row in range(len(ranked)):
        reached = _first_at_least(ranked, row, math.inf)
        total, mass = 0.0, 0.0
        for at in range(reached - 1, -1, -1):
            total += ranked[row, at]
            if mass:
                mass *= math.exp(ranked[row, at] - ranked[row, at + 1])
            mass += 1.0
            tail[row, at] = mass
        mean, squares = total / reached, 0.0
        for at in range(reached):
            squares += (ranked[row, at] - mean) ** 2
        moments[row, 0] = mean
        moments[row, 1] = squares / reached


@compiled
def compare(table: Floats, slot: Integers, target: Integers, observed: Floats, out: Floats) -> None:
    """Write the logarithms of Pmax, Pmin, Metric 2 and Metric 3 into the first rows of `out`."""
    ranked = table[RANKED]
    for window in range(len(slot)):
        row, cost = slot[window], observed[window]
        most, least = table[MOST, row, target[window]], table[LEAST, row, target[window]]
        metric2, metric3 = -math.inf, 0.0 - most
        if cost < math.inf:
            if cost - most <= TIE:
                metric2 = 0.0
            elif least - cost > TIE:
                metric2 = (
                    most - cost + math.log(math.expm1(cost - least) / math.expm1(most - least))
                )
            at = _first_at_least(ranked, row, cost - TIE)
            if at < ranked.shape[1] and ranked[row, at] < math.inf:
                metric3 += math.log1p(table[TAIL, row, at] * math.exp(most - ranked[row, at]))
        out[0, window] = 0.0 - most
        out[1, window] = 0.0 - least
        out[2, window] = metric2
        out[3, window] = metric3


@compiled_part
def _first_at_least(ranked: Floats, row: int, cost: float) -> int:
    low, length = 0, ranked.shape[1]
    while length > 1:
        half = length // 2
        low += half * int(ranked[row, low + half - 1] < cost)
        length -= half
    return low + int(ranked[row, low] < cost)


def log_gamma_tail(cost: Floats, mean: Floats, variance: Floats) -> Floats:
    """log(1 - CDF) at a finite `cost`, of the Gamma distribution with these moments.

    With no variance the distribution is a step: 1 up to its mean, and 0 beyond.
    """
    result = np.where(cost <= mean + TIE, 0.0, -np.inf)
    spread = np.flatnonzero(variance > TIE**2)
    rate = mean[spread] / variance[spread]
    shape, x = mean[spread] * rate, cost[spread] * rate
    tail = scipy.special.gammaincc(shape, x)
    far = tail < FAR
    result[spread] = np.log(np.where(far, 1.0, tail))
    if far.any():
        # With next to no variance the shape is huge, and rounding could carry the value past FAR.
        result[spread[far]] = np.minimum(_log_far_tail(shape[far], x[far]), math.log(FAR))
    return result


def _log_far_tail(shape: Floats, x: Floats) -> Floats:
    """Legendre's continued fraction, for where SciPy underflows. There it needs few terms."""
    fraction = np.zeros_like(x)
    for term in range(6, 0, -1):
        fraction = term * (shape - term) / (x - shape + 2 * term + 1 + fraction)
    result: Floats = (
        shape * np.log(x) - x - scipy.special.gammaln(shape) - np.log(x - shape + 1 + fraction)
    )
    return result
