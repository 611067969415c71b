"""Draw sequences from a model."""

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled, compiled_part
from pipeline.hsmm.model import Hsmm


def sample(model: Hsmm, length: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """`length` symbols, and the hidden state behind each. An unseen symbol is `model.symbols`."""
    symbols, states = np.empty(length, np.int64), np.empty(length, np.int64)
    draws = rng.random((length, 3))
    _walk(model.initial, model.transition, model.hazard, model.emission, draws, symbols, states)
    return symbols, states


@compiled
def _walk(
    initial: Floats,
    transition: Floats,
    hazard: Floats,
    emission: Floats,
    draws: Floats,
    symbols: Integers,
    states: Integers,
) -> None:
    state = age = 0
    for t in range(len(symbols)):
        if t == 0:
            state = _choose(initial, draws[t, 0])
        elif draws[t, 1] < hazard[state, age]:
            state, age = _choose(transition[state], draws[t, 0]), 0
        elif age + 1 < hazard.shape[1]:
            age += 1
        symbols[t], states[t] = _choose(emission[state], draws[t, 2]), state


@compiled_part
def _choose(probabilities: Floats, draw: float) -> int:
    for choice in range(len(probabilities) - 1):
        draw -= probabilities[choice]
        if draw < 0:
            return choice
    return len(probabilities) - 1
