"""The kernel's inner loop, written with LLVM's vector types.

A lane is one source. From plain Python, numba vectorises the lanes only if their running maxima
stay in memory. Written this way they stay in registers, on any processor that LLVM supports.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


@intrinsic  # type: ignore[untyped-decorator]
def relax(
    _: Any, before: Any, after: Any, neighbour: Any, gain: Any, state: Any, first: Any, last: Any
) -> tuple[Any, Any]:
    """`after[state] = max(before[neighbour[e]] + gain[e] for e in range(first, last))`.

    The layers are contiguous (states, LANES) arrays, and the maximum is taken lane by lane.
    """
    return types.void(before, after, neighbour, gain, state, first, last), _generate


def _generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes = ir.VectorType(ir.DoubleType(), LANES)
    before, after, neighbour, gain = (
        context.make_array(kind)(context, builder, value).data
        for kind, value in zip(signature.args[:4], values[:4], strict=True)
    )
    before, after = (builder.bitcast(layer, lanes.as_pointer()) for layer in (before, after))
    state, first, last = values[4:]
    lane_0 = ir.IntType(32)(0)
    everywhere = ir.VectorType(ir.IntType(32), LANES)(None)

    best = cgutils.alloca_once_value(builder, lanes([float("-inf")] * LANES))
    with cgutils.for_range(builder, last, start=first) as edge:
        origin = builder.load(builder.gep(neighbour, [edge.index]))
        step = builder.load(builder.gep(gain, [edge.index]))
        steps = builder.insert_element(lanes(None), step, lane_0)
        steps = builder.shuffle_vector(steps, steps, everywhere)
        offer = builder.fadd(builder.load(builder.gep(before, [origin]), align=8), steps)
        held = builder.load(best)
        builder.store(builder.select(builder.fcmp_ordered(">", held, offer), held, offer), best)
    builder.store(builder.load(best), builder.gep(after, [state]), align=8)
    return context.get_dummy_value()
