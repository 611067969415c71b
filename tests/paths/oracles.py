"""Answers that share no code with the searches: enumeration, and SciPy."""

import numpy as np
from scipy import sparse


def walks(weights, source, hops, simple=False):
    """Every path of exactly `hops` hops over the edges `{(from, to): weight}`."""
    found = [(source,)]
    for _ in range(hops):
        found = [
            (*walk, head)
            for walk in found
            for tail, head in weights
            if tail == walk[-1] and not (simple and head in walk)
        ]
    return found


def random_edges(random, states, weights):
    """A graph that often has self-loops, ties, dead ends and states that nothing leads to."""
    tails, heads = np.nonzero(random.random((states, states)) < random.uniform(0.15, 0.7))
    drawn = random.choice(weights, len(tails)).tolist()
    return dict(zip(zip(tails.tolist(), heads.tolist(), strict=True), drawn, strict=True))


def columns(edges):
    return [tail for tail, _ in edges], [head for _, head in edges], list(edges.values())


def layered(source, target, cost, states, hops):
    """The graph of (state, depth) nodes, numbered `depth * states + state`."""
    shift = np.arange(hops)[:, None] * states
    ends = (source + shift).ravel(), (target + shift + states).ravel()
    nodes = (hops + 1) * states
    # Dijkstra's algorithm would otherwise convert the indices on every call.
    ends = tuple(end.astype(np.int32) for end in ends)
    return sparse.csr_array((np.tile(cost, hops), ends), shape=(nodes, nodes))
