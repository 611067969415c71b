"""The parameters of an explicit-duration hidden semi-Markov model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Hsmm:
    """N hidden states that emit M symbols, with durations explicit up to D.

    A *stay* is one visit to a state, and its *age* is the number of symbols it has emitted.
    `hazard[j, a - 1]` is the probability that a stay in j which has reached age a ends there.
    The last column holds for every age from D on, which gives the durations a geometric tail.
    With D = 1 this is an ordinary hidden Markov model.
    """

    initial: Floats  # (N,) the state of the first stay
    transition: Floats  # (N, N) the state of the next stay
    hazard: Floats  # (N, D)
    emission: Floats  # (N, M + 1); the last column stands for every unseen symbol

    def __post_init__(self) -> None:
        # The kernels do not check their indices.
        states = len(self.initial)
        if self.transition.shape != (states, states) or any(
            table.ndim != 2 or len(table) != states or not table.size
            for table in (self.hazard, self.emission)
        ):
            raise ValueError(f"the tables of the HSMM do not all describe {states} states")

    @property
    def states(self) -> int:
        return len(self.initial)

    @property
    def symbols(self) -> int:
        return int(self.emission.shape[1]) - 1

    @property
    def filter_size(self) -> int:
        """The length of one entity's row in `advance`."""
        return self.hazard.size + 2

    def durations(self, longest: int) -> Floats:
        """(N, longest): the probability that a stay lasts exactly 1, 2, ... symbols."""
        hazard = self.hazard.take(np.arange(longest), axis=1, mode="clip")
        reached = np.cumprod(np.insert(1 - hazard[:, :-1], 0, 1, axis=1), axis=1)
        return reached * hazard


def emission_columns(sequence: ArrayLike, symbols: int) -> Integers:
    """Each symbol's column in an emission table: itself, or the last one if it is unseen."""
    given = np.asarray(sequence, np.int64)
    return np.where((given >= 0) & (given < symbols), given, symbols)
