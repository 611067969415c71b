"""The best segmentation: Viterbi's recurrence over (state, age) pairs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled
from pipeline.hsmm.model import Hsmm, emission_columns


@dataclass(frozen=True, eq=False)
class Segmentation:
    states: Integers  # (T,) the hidden state behind each symbol
    ages: Integers  # (T,) 1 where a stay begins, then 2, 3, ...
    log_probability: float  # the joint one of the symbols and these stays


def segment(model: Hsmm, sequence: ArrayLike) -> Segmentation:
    """The most probable division of `sequence` into stays. The last stay may outlast it."""
    columns = emission_columns(sequence, model.symbols)
    return segment_joined(model, columns, np.array([0, len(columns)]))


def segment_joined(model: Hsmm, columns: Integers, bounds: Integers) -> Segmentation:
    """Segment each of the sequences `columns[bounds[s]:bounds[s + 1]]` on its own."""
    with np.errstate(divide="ignore"):
        initial, transition = np.log(model.initial), np.log(model.transition)
        end, last = np.log(model.hazard), np.log1p(-model.hazard)
        emission = np.log(np.ascontiguousarray(model.emission.T))
    states, ages = np.empty_like(columns), np.empty_like(columns)
    origins = np.empty((np.diff(bounds).max(), model.states, 2), np.int32)
    total = _viterbi(
        initial, transition, end, last, emission, columns, bounds, origins, states, ages
    )
    return Segmentation(states, ages, total)


@compiled
def _viterbi(
    initial: Floats,
    transition: Floats,
    end: Floats,
    last: Floats,
    emission: Floats,
    symbols: Integers,
    bounds: Integers,
    origins: NDArray[np.int32],
    states: Integers,
    ages: Integers,
) -> float:
    """All tables are logarithms. Fills `states` and `ages`, and returns their log probability.

    `origins[t, j]` holds the state and the duration of the stay before one that enters j at t.
    """
    count, explicit = end.shape
    tail = explicit - 1
    best = np.empty((count, explicit))  # the best path that reaches (state, age)
    tail_age = np.empty(count, np.int64)  # the true age behind best[state, tail]
    leaving = np.empty(count)
    duration = np.empty(count, np.int64)  # how long the stay behind leaving[state] was
    total = 0.0
    for sequence in range(len(bounds) - 1):
        first, length = bounds[sequence], bounds[sequence + 1] - bounds[sequence]
        if length == 0:
            continue
        for state in range(count):
            for age in range(explicit):
                best[state, age] = -np.inf
            best[state, 0] = initial[state] + emission[symbols[first], state]
            tail_age[state] = explicit

        for t in range(1, length):
            for state in range(count):
                top, top_age = best[state, tail] + end[state, tail], tail_age[state]
                for age in range(tail):
                    if best[state, age] + end[state, age] > top:
                        top, top_age = best[state, age] + end[state, age], age + 1
                leaving[state], duration[state] = top, top_age
            for state in range(count):
                top, source = leaving[0] + transition[0, state], 0
                for other in range(1, count):
                    if leaving[other] + transition[other, state] > top:
                        top, source = leaving[other] + transition[other, state], other
                origins[t, state, 0], origins[t, state, 1] = source, duration[source]

                emitted = emission[symbols[first + t], state]
                for age in range(explicit):
                    best[state, age], top = top + emitted, best[state, age] + last[state, age]
                if top + emitted > best[state, tail]:
                    best[state, tail] = top + emitted
                    tail_age[state] += 1
                else:
                    tail_age[state] = explicit

        top, current, remaining = -np.inf, 0, length
        for state in range(count):
            for age in range(explicit):
                if best[state, age] > top:
                    top, current = best[state, age], state
                    remaining = tail_age[state] if age == tail else age + 1
        total += top
        for t in range(length - 1, -1, -1):
            states[first + t], ages[first + t] = current, remaining
            remaining -= 1
            if remaining == 0:
                current, remaining = origins[t, current, 0], origins[t, current, 1]
    return total
