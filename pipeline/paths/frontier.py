"""BFS, UCS and A*: one loop with duplicate detection, and three orders of OPEN.

The loop maximises gain, which is the cost in a MAX-SUM space and its negative in a MIN-SUM space.
"""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from typing import Literal

from pipeline.errors import RarepathError
from pipeline.paths.reduction import SearchSpace
from pipeline.paths.result import Path, SearchResult

MAX_SIMPLE_NODES = 500_000  # their number is exponential in the states

# A path as a linked list: its last state, and the path before that.
Trail = tuple[int, "Trail | None"]
# What tells apart the nodes of one state: the depth, unless any number of hops will do, and a bit
# for each state visited, if the path must be simple.
Stage = tuple[int, int]
# In OPEN: priority (lowest first), order of arrival, gain, and the node.
Entry = tuple[float, int, float, Stage, Trail]


@dataclass(slots=True)
class Nodes:
    """The nodes of one stage, by state."""

    gain: dict[int, float] = field(default_factory=dict)
    open: set[int] = field(default_factory=set)
    expanded: set[int] = field(default_factory=set)


def explore(
    space: SearchSpace,
    source: int,
    target: int | None,
    hops: int | None,
    simple: bool,
    algorithm: Literal["bfs", "ucs", "astar"],
) -> SearchResult:
    unlayered = hops is None and space.monotone
    simple = simple and not unlayered  # no strict improvement closes a cycle there
    # Equation 11: the lightest edge if costs are minimised, and else the heaviest.
    informed = algorithm == "astar" and not unlayered and len(space.cost) > 0
    best_hop = float(space.gain.max()) if informed else 0.0
    horizon = space.states - 1 if hops is None else hops
    # Whether the head of OPEN bounds all that is yet to be found, so that no node is reopened.
    bounded = algorithm == "astar" or (algorithm == "ucs" and space.monotone)

    queue: deque[Entry] = deque()
    heap: list[Entry] = []
    push = queue.append if algorithm == "bfs" else partial(heappush, heap)
    pop = queue.popleft if algorithm == "bfs" else partial(heappop, heap)
    push((-best_hop * horizon, 0, 0.0, (0, 0), (source, None)))
    stages = defaultdict(Nodes, {(0, 0): Nodes({source: 0.0}, {source})})
    goals: dict[int, tuple[float, Trail]] = {}
    generated, expanded, waiting, peak = 0, 0, 1, 1
    while waiting:
        priority, _, gain, stage, trail = pop()
        state, (depth, visited), nodes = trail[0], stage, stages[stage]
        if gain < nodes.gain[state]:
            continue  # a better path to this node has taken this one's place
        nodes.open.remove(state)
        nodes.expanded.add(state)
        waiting -= 1
        is_goal = hops in (None, depth) and target in (None, state)
        if is_goal and (state not in goals or gain > goals[state][0]):
            goals[state] = gain, trail
        if bounded and target in goals and goals[target][0] >= -priority:
            break
        if depth == hops:
            continue

        expanded += 1
        depth, visited = stage = (0 if unlayered else depth + 1, visited | simple << state)
        nodes, estimate = stages[stage], best_hop * (horizon - depth)
        known, nothing = nodes.gain.get, -math.inf
        for successor, step in space.successors[state]:
            offer = gain + step
            if offer <= known(successor, nothing) or visited >> successor & 1:
                continue
            priority = -(offer + estimate)
            if successor in nodes.expanded:
                if bounded:
                    continue  # better by rounding alone
                # Reopened nodes wait for all others and then go by depth, so none is expanded a
                # third time. By gain, the number of repeats could grow exponentially.
                priority = depth
            nodes.gain[successor] = offer
            waiting += successor not in nodes.open
            nodes.open.add(successor)
            generated += 1
            push((priority, generated, offer, stage, (successor, trail)))
        peak = max(peak, waiting)
        if simple and generated > MAX_SIMPLE_NODES:
            raise RarepathError(
                f"the search for a simple path passed {MAX_SIMPLE_NODES:,} nodes; "
                "ask for fewer hops, or let states repeat"
            )
    return SearchResult({state: _path(*goals[state]) for state in sorted(goals)}, expanded, peak)


def _path(gain: float, trail: Trail | None) -> Path:
    states = []
    while trail is not None:
        state, trail = trail
        states.append(state)
    return Path(tuple(reversed(states)), abs(gain))
