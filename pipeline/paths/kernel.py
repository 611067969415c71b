"""The max-plus recurrence over (state, depth) nodes, for many sources at a time."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.compiled import compiled
from pipeline.paths.lanes import LANES, relax
from pipeline.paths.reduction import Floats, Integers, SearchSpace

CACHE_LINE = 64  # bytes


def best_costs(
    space: SearchSpace, sources: ArrayLike, hops: int, *, out: Floats | None = None
) -> Floats:
    """The cost of the best path of exactly `hops` hops from each source to every state.

    The result is (sources, states), with inf where there is no such path. A cost is summed in
    double precision from the source onwards, so a row does not depend on the other sources.
    """
    starts = np.array(sources, np.int64, ndmin=1)
    space.check(starts, hops)
    if out is None:
        out = np.empty((len(starts), space.states))
    elif out.shape != (len(starts), space.states):
        raise ValueError(f"out is {out.shape}, not {(len(starts), space.states)}")
    before, after = _layers(space.states)
    _max_plus(*space.incoming, starts, hops, before, after, out)
    return out


def working_bytes(states: int) -> int:
    """What `best_costs` needs beside the graph and its result."""
    return 2 * states * LANES * 8 + CACHE_LINE


def _layers(states: int) -> Floats:
    """Two (states, LANES) arrays, aligned so that no vector straddles two cache lines."""
    memory = np.empty(working_bytes(states), np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return memory[skip : skip - CACHE_LINE].view(np.float64).reshape(2, states, LANES)


@compiled
def _max_plus(
    first: Integers,
    neighbour: Integers,
    gain: Floats,
    sources: Integers,
    hops: int,
    before: Floats,
    after: Floats,
    out: Floats,
) -> None:
    states = len(before)
    for batch in range(0, len(sources), LANES):
        used = min(LANES, len(sources) - batch)
        for state in range(states):
            for lane in range(LANES):
                before[state, lane] = -np.inf
        for lane in range(used):
            before[sources[batch + lane], lane] = 0.0
        for _ in range(hops):
            for state in range(states):
                relax(before, after, neighbour, gain, state, first[state], first[state + 1])
            before, after = after, before
        for lane in range(used):
            for state in range(states):
                out[batch + lane, state] = abs(before[state, lane])
