"""The forward filter, for many interleaved entities.

An entity's row holds P(state, age | its symbols so far) as N * D numbers, then the home of its
last symbol (from 1, so a row of zeros has seen nothing), then its duration surprise.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled
from pipeline.hsmm.model import Hsmm, emission_columns

NEGLIGIBLE = 1e-37  # below this, float32 turns subnormal and arithmetic slows


def advance(
    model: Hsmm,
    filters: NDArray[np.floating[Any]],
    slots: ArrayLike,
    symbols: ArrayLike,
    fresh: ArrayLike,
) -> tuple[Floats, Floats]:
    """Feed `symbols[i]` to the filter in row `slots[i]`, in order, updating `filters` in place.

    A filter starts anew where `fresh[i]` is true or its row is all zeros. The row is its whole
    state, so the results do not depend on where a stream is cut. Both results are in nats:

    - The surprise is -ln P(this symbol | those before).
    - The duration surprise is -ln P(the visible stay lasts at least this long | the symbols
      before each of its steps). A symbol's *home* is the state most likely to emit it, and a
      visible stay is a run of symbols with one home. Unseen symbols have a home of their own.

    The hidden stay would not do for the second: once it grows improbable, the filter believes
    that it ended unnoticed and began again, so its expected age levels off during a flood.
    """
    rows = np.array(slots, np.int64)
    columns = emission_columns(symbols, model.symbols)
    restarts = np.array(fresh, np.bool_)
    if filters.ndim != 2 or filters.shape[1] != model.filter_size:
        raise ValueError(f"filters must have {model.filter_size} columns, not {filters.shape}")
    if not len(rows) == len(columns) == len(restarts):
        raise ValueError("slots, symbols and fresh must have the same length")
    if len(rows) and not 0 <= rows.min() <= rows.max() < len(filters):
        raise ValueError(f"slots must name one of the {len(filters)} rows of filters")

    emission = np.ascontiguousarray(model.emission.T)  # (M + 1, N)
    homes = np.append(emission[:-1].argmax(axis=1), model.states)  # (M + 1,)
    home_emission = np.zeros((model.states + 1, model.states))  # P(home of the symbol | state)
    np.add.at(home_emission, homes, emission)
    surprise, duration_surprise = np.empty(len(rows)), np.empty(len(rows))
    _forward(
        model.initial, model.transition, model.hazard, emission, homes, home_emission,
        filters, rows, columns, restarts, surprise, duration_surprise,
    )  # fmt: skip
    return surprise, duration_surprise


def surprises(model: Hsmm, sequence: ArrayLike) -> tuple[Floats, Floats]:
    """What `advance` gives for one whole sequence, in double precision."""
    zeros = np.zeros(np.shape(sequence), np.int64)
    return advance(model, np.zeros((1, model.filter_size)), zeros, sequence, zeros)


def log_likelihood(model: Hsmm, sequence: ArrayLike) -> float:
    """ln P(sequence). The first stay begins with the sequence; the last may outlast it."""
    return -float(surprises(model, sequence)[0].sum())


@compiled
def _forward(
    initial: Floats,
    transition: Floats,
    hazard: Floats,
    emission: Floats,
    homes: Integers,
    home_emission: Floats,
    filters: NDArray[np.floating[Any]],
    slots: Integers,
    symbols: Integers,
    fresh: NDArray[np.bool_],
    surprise: Floats,
    duration_surprise: Floats,
) -> None:
    states, ages = hazard.shape
    last_home, stay_cost = states * ages, states * ages + 1  # places in a row
    predicted = np.empty((states, ages))  # P(state, age | the symbols before this one)
    leaving = np.empty(states)
    occupied = np.empty(states)
    for i in range(len(slots)):
        row, symbol = filters[slots[i]], symbols[i]
        home = homes[symbol]
        starting = fresh[i] or row[last_home] == 0

        for state in range(states):
            ended = lasted = carried = 0.0
            for age in range(ages):
                predicted[state, age] = carried
                belief = 0.0 if starting else row[state * ages + age]
                ended += belief * hazard[state, age]
                carried = belief * (1 - hazard[state, age])
                lasted += carried
            predicted[state, ages - 1] += carried  # the tail
            leaving[state], occupied[state] = ended, lasted

        of_anything = of_symbol = of_home = 0.0
        for state in range(states):
            entering = initial[state] if starting else 0.0
            for source in range(states):
                entering += leaving[source] * transition[source, state]
            predicted[state, 0] += entering
            weight = occupied[state] + entering
            of_anything += weight  # 1, but for the rounding of the stored row
            of_symbol += weight * emission[symbol, state]
            of_home += weight * home_emission[home, state]

        surprise[i] = math.log(of_anything / of_symbol)
        if starting or row[last_home] != home + 1:
            row[stay_cost] = 0
        else:
            row[stay_cost] += math.log(of_anything / of_home)
        duration_surprise[i] = row[stay_cost]

        # Only a model with zeros in it, which training never gives, can find a symbol impossible.
        row[last_home] = home + 1 if of_symbol > 0 else 0
        for state in range(states):
            scale = emission[symbol, state] / of_symbol
            for age in range(ages):
                belief = predicted[state, age] * scale
                row[state * ages + age] = belief if belief > NEGLIGIBLE else 0.0
