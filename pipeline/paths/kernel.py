"""The max-plus recurrence over (state, depth) nodes, for many sources at a time.

A lane is one source. The inner loop is written with LLVM's vector types, which keeps the running
maxima of all lanes in registers, on any processor. It stays in this file because numba's cache
sees no change to another.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled
from pipeline.paths.reduction import SearchSpace

LANES = 16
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
    origin: Integers,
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
                _relax(before, after, origin, gain, state, first[state], first[state + 1])
            before, after = after, before
        for lane in range(used):
            for state in range(states):
                out[batch + lane, state] = abs(before[state, lane])


@intrinsic  # type: ignore[untyped-decorator]
def _relax(
    _: Any, before: Any, after: Any, origin: Any, gain: Any, state: Any, first: Any, last: Any
) -> tuple[Any, Any]:
    """`after[state] = max(before[origin[e]] + gain[e] for e in range(first, last))`.

    The layers are contiguous (states, LANES) arrays, and the maximum is taken lane by lane.
    """
    return types.void(before, after, origin, gain, state, first, last), _generate


def _generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = ir.VectorType(ir.DoubleType(), LANES)
    before, after, origin, gain = (
        context.make_array(kind)(context, builder, value).data
        for kind, value in zip(signature.args[:4], values[:4], strict=True)
    )
    before, after = (builder.bitcast(layer, lanes.as_pointer()) for layer in (before, after))
    state, first, last = values[4:]
    lane_0 = ir.IntType(32)(0)
    everywhere = ir.VectorType(ir.IntType(32), LANES)(None)

    best = cgutils.alloca_once_value(builder, lanes([float("-inf")] * LANES))
    with cgutils.for_range(builder, last, start=first) as edge:
        row = builder.load(builder.gep(origin, [edge.index]))
        step = builder.load(builder.gep(gain, [edge.index]))
        steps = builder.insert_element(lanes(None), step, lane_0)
        steps = builder.shuffle_vector(steps, steps, everywhere)
        offer = builder.fadd(builder.load(builder.gep(before, [row]), align=8), steps)
        held = builder.load(best)
        builder.store(builder.select(builder.fcmp_ordered(">", held, offer), held, offer), best)
    builder.store(builder.load(best), builder.gep(after, [state]), align=8)
    return context.get_dummy_value()
