"""Correlation-based feature selection (Hall, 1999) on discrete attributes."""

import heapq
import itertools
import math

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.study.nsl_kdd.discretisation import entropy

PATIENCE = 5  # best-first search stops after this many expansions without a better subset


def select(codes: Integers, classes: Integers) -> list[int]:
    """The columns of `codes` that tell most about the class and least about one another."""
    relevance = np.array([symmetric_uncertainty(column, classes) for column in codes.T])
    columns = np.ascontiguousarray(codes.T)
    redundancy = np.eye(len(columns))
    for a, b in itertools.combinations(range(len(columns)), 2):
        redundancy[a, b] = redundancy[b, a] = symmetric_uncertainty(columns[a], columns[b])

    chosen = best_subset(relevance, redundancy)
    # Merit overlooks an attribute that marks only a rare class, so Hall's "locally predictive"
    # step adds each one that is closer to the class than to anything chosen.
    for candidate in np.argsort(-relevance, kind="stable").tolist():
        if relevance[candidate] > redundancy[candidate, chosen].max():
            chosen.append(candidate)
    return sorted(chosen)


def symmetric_uncertainty(a: Integers, b: Integers) -> float:
    """2 I(a; b) / (H(a) + H(b)): 0 for independent columns, 1 for equivalent ones."""
    apart = float(entropy(np.bincount(a)) + entropy(np.bincount(b)))
    together = float(entropy(np.bincount(a * (b.max() + 1) + b)))
    return 2 * (apart - together) / apart if apart else 0.0


def best_subset(relevance: Floats, redundancy: Floats) -> list[int]:
    """Best-first search, forward from the empty set, for the subset of greatest merit."""

    def merit(subset: list[int]) -> float:
        return float(relevance[subset].sum()) / math.sqrt(redundancy[np.ix_(subset, subset)].sum())

    best: list[int] = []
    frontier, visited = [(0.0, best)], set()
    best_merit, stale = -math.inf, 0
    while frontier and stale < PATIENCE:
        _, parent = heapq.heappop(frontier)
        stale += 1
        for added in range(len(relevance)):
            subset = sorted({*parent, added})
            if tuple(subset) in visited:
                continue
            visited.add(tuple(subset))
            value = merit(subset)
            heapq.heappush(frontier, (-value, subset))
            if value > best_merit:
                best, best_merit, stale = subset, value, 0
    return best
