import numpy as np
import pytest

from pipeline.hsmm import Hsmm


@pytest.fixture
def random_model():
    def make(rng, states, symbols, max_duration):
        moves = rng.uniform(0.1, 1, (states, states)) * (1 - np.eye(states))
        return Hsmm(
            initial=rng.dirichlet(np.ones(states)),
            transition=moves / moves.sum(axis=1, keepdims=True),
            hazard=rng.uniform(0.05, 0.9, (states, max_duration)),
            emission=rng.dirichlet(np.ones(symbols + 1), states),
        )

    return make
