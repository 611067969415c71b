"""What the searches cost: Figures 3 to 6."""

import time
import timeit
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.markov import Chain, TransitionCounts
from pipeline.paths import Algorithm, SearchResult, search

# Pairs of a source and a target are drawn evenly from the states, and are the same for every k.
PAIRS = 20

# The algorithm of each, and whether it has one target (Problem 1) or all (Problem 3).
SEARCHES: dict[str, tuple[Algorithm, bool]] = {
    "BFS": ("bfs", True),
    "UCS": ("ucs", True),
    "A*": ("astar", True),
    "DP": ("dp", True),
    "UCS, all targets": ("ucs", False),
}


@dataclass(frozen=True)
class Effort:
    """What one search costs on average."""

    expanded: float
    peak_open: float
    milliseconds: float  # of CPU time


def efforts(chain: Chain, hops: int, names: Iterable[str] = SEARCHES) -> dict[str, Effort]:
    """The searches take turns at each pair, so that other work on the machine slows all alike."""
    space = chain.most_probable_space
    measured: dict[str, list[tuple[int, int, float]]] = {name: [] for name in names}
    for name in measured:
        search(space, 0, hops=1, algorithm=SEARCHES[name][0])  # builds the tables of the space
    for source, target in np.random.default_rng(0).integers(space.states, size=(PAIRS, 2)):
        for name, runs in measured.items():
            algorithm, one_target = SEARCHES[name]
            goal = target if one_target else None
            runs.append(
                _timed(partial(search, space, source, goal, hops=hops, algorithm=algorithm))
            )
    return {name: Effort(*np.mean(runs, axis=0).tolist()) for name, runs in measured.items()}


def uncertain(chain: Chain) -> Chain:
    """The chain with no transition of probability 1, since a single one makes equation 11 zero.

    A state that has one way out is given a second: back to itself or, if that is the one it has,
    to the state before it.
    """
    counts, certain = chain.counts, chain.most_probable_space.cost == 0
    source = counts.source[certain]
    before = chain.states[chain.position(source) - 1]
    second = np.where(counts.target[certain] == source, before, source)
    return Chain(counts + TransitionCounts.of(source, second))


def _timed(run: Callable[[], SearchResult]) -> tuple[int, int, float]:
    """timeit holds off the garbage collector, whose pauses would outlast many searches."""
    found = []
    seconds = timeit.timeit(lambda: found.append(run()), timer=time.thread_time, number=1)
    return found[0].expanded, found[0].peak_open, 1000 * seconds
