"""BFS, UCS and A*: one loop with duplicate detection, and three orders of OPEN.

The loop maximises gain, which is the cost in a MAX-SUM space and its negative in a MIN-SUM space.
"""

import math
from collections import defaultdict
from heapq import heappop, heappush
from itertools import count, pairwise
from typing import Literal

from pipeline.errors import RarepathError
from pipeline.paths.reduction import SearchSpace
from pipeline.paths.result import Path, SearchResult

MOST_SIMPLE_NODES = 1_000_000  # their number is exponential in the states

# A path as a linked list: its last state, and the path before that.
Trail = tuple[int, "Trail | None"]
# What tells apart the nodes of one state: the depth, if hops are counted, and the states visited,
# if the path must be simple.
Layer = tuple[int, frozenset[int]]


def explore(
    space: SearchSpace,
    source: int,
    target: int | None,
    hops: int | None,
    simple: bool,
    algorithm: Literal["bfs", "ucs", "astar"],
) -> SearchResult:
    first, neighbour, gains = (column.tolist() for column in space.outgoing)
    successors = [(neighbour[a:b], gains[a:b]) for a, b in pairwise(first)]
    # Equation 11. With no hop count, a simple path takes fewer hops than there are states.
    best_hop = max(gains, default=0.0)
    horizon = space.states - 1 if hops is None else hops
    if algorithm != "astar" or (hops is None and space.monotone):
        best_hop = 0.0
    # Whether the head of OPEN bounds everything that is yet to be found.
    bounded = algorithm == "astar" or (algorithm == "ucs" and space.monotone)
    # A monotone search needs no rule: a strict improvement never closes a cycle.
    simple = simple and not (hops is None and space.monotone)

    start: Layer = (0, frozenset())
    best: defaultdict[Layer, dict[int, float]] = defaultdict(dict, {start: {source: 0.0}})
    waiting: defaultdict[Layer, set[int]] = defaultdict(set, {start: {source}})
    arrival = count(1)
    heap: list[tuple[float, int, float, Layer, Trail]] = [(0.0, 0, 0.0, start, (source, None))]
    goals: dict[int, tuple[float, Trail]] = {}
    expanded, size, peak = 0, 1, 1
    while heap:
        key, _, gain, layer, trail = heappop(heap)
        state, (depth, visited) = trail[0], layer
        if gain < best[layer][state]:
            continue  # a better path to this node has replaced this one
        waiting[layer].remove(state)
        size -= 1
        is_goal = hops in (None, depth) and target in (None, state)
        if is_goal and (state not in goals or gain > goals[state][0]):
            goals[state] = gain, trail
        if bounded and target in goals and goals[target][0] >= -key:
            break
        if depth == hops:
            continue

        expanded += 1
        layer = (depth + (hops is not None or simple), visited | {state} if simple else visited)
        known, opened = best[layer], waiting[layer]
        estimate = best_hop * (horizon - layer[0])
        for successor, step in zip(*successors[state], strict=True):
            offer = gain + step
            if offer > known.get(successor, -math.inf) and successor not in layer[1]:
                known[successor] = offer
                size += successor not in opened
                opened.add(successor)
                order = next(arrival)
                key = 0.0 if algorithm == "bfs" else -(offer + estimate)
                heappush(heap, (key, order, offer, layer, (successor, trail)))
        peak = max(peak, size)
    paths = {state: _path(*goals[state]) for state in sorted(goals)}
    return SearchResult(paths, expanded, peak)


def _path(gain: float, trail: Trail | None) -> Path:
    states = []
    while trail is not None:
        state, trail = trail
        states.append(state)
    return Path(tuple(reversed(states)), abs(gain))
