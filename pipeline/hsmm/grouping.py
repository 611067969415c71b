"""A first guess at the hidden states: groups of symbols that keep the same company."""

import numpy as np

from pipeline.arrays import Floats, Integers

LANDMARKS = 64  # a symbol's company is counted among this many of the commonest symbols
RESTARTS = 4
ROUNDS = 6


def group_symbols(
    columns: Integers, follows: Integers, groups: int, rng: np.random.Generator
) -> Integers:
    """The group of each record, by K-means on what stands next to its symbol.

    `follows` lists the records that have a predecessor in their own sequence.
    """
    counts = np.bincount(columns)
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    rank = np.zeros_like(counts)
    rank[common] = np.arange(len(common))
    ranks = rank[columns]
    if len(common) <= groups:
        return ranks

    width = LANDMARKS + 1
    before, after = ranks[follows - 1], ranks[follows]
    pairs = np.append(before, after) * width + np.minimum(np.append(after, before), LANDMARKS)
    company = np.bincount(pairs, minlength=len(common) * width).reshape(-1, width)
    # Between square roots of shares, Euclidean distance is Hellinger's.
    points = np.sqrt(company / np.maximum(company.sum(axis=1, keepdims=True), 1))
    weights = counts[common] / len(columns)
    tries = [_k_means(points, weights, groups, rng) for _ in range(RESTARTS)]
    return min(tries, key=lambda found: found[0])[1][ranks]


def _k_means(
    points: Floats, weights: Floats, groups: int, rng: np.random.Generator
) -> tuple[float, Integers]:
    """Weighted K-means from a K-means++ start: the remaining scatter, and each point's group."""
    centres = points[rng.choice(len(points), size=1, p=weights)]
    while len(centres) < groups:
        pull = weights * (_distances(points, centres).min(axis=1) + 1e-9)
        centres = np.vstack([centres, points[rng.choice(len(points), p=pull / pull.sum())]])
    for _ in range(ROUNDS):
        nearest = _distances(points, centres).argmin(axis=1)
        members = (nearest == np.unique(nearest)[:, None]) * weights  # (groups in use, points)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    distances = _distances(points, centres)
    return float(weights @ distances.min(axis=1)), distances.argmin(axis=1)


def _distances(points: Floats, centres: Floats) -> Floats:
    """(points, centres), squared."""
    squares = (points**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1)
    distances: Floats = np.maximum(squares - 2 * points @ centres.T, 0)
    return distances
