import math
from itertools import product

import numpy as np
import pytest

from pipeline.markov import Chain, TransitionCounts

BIG = 2**60
CHAIN = Chain(TransitionCounts.of([5, 5, BIG, BIG], [5, BIG, 5, 7], [6, 2, 1, 1]))


def test_look_ups_equal_the_matrix_for_known_and_unknown_ids():
    random = np.random.default_rng(0)
    ids = np.append(random.integers(2**63, size=59), -1)
    matrix = random.integers(3, size=(60, 60))
    matrix[50:], matrix[:, 50:] = 0, 0
    source, target = np.array(list(product(ids, ids))).T
    seen = matrix.ravel() > 0
    chain = Chain(TransitionCounts.of(source[seen], target[seen], matrix.ravel()[seen]))
    assert (chain.edge_count(ids[:, None], ids) == matrix).all()
    assert (chain.out_count(ids) == matrix.sum(axis=1)).all()
    assert (chain.in_count(ids) == matrix.sum(axis=0)).all()


def test_baselines():
    assert CHAIN.edge_rarity([5, BIG, 7], [5, 7, 5]).tolist() == [0.6, 0.1, 0]
    assert CHAIN.node_rarity([5, BIG, 7, 8]).tolist() == [0.7, 0.2, 0.1, 0]


def test_paths_are_in_state_ids():
    assert CHAIN.most_probable(5, 5, 2) == ((5, 5, 5), pytest.approx(math.log(9 / 16)))
    assert CHAIN.least_probable(5, 5, 2) == ((5, BIG, 5), pytest.approx(math.log(1 / 8)))
    assert CHAIN.most_probable(7, 5, 2) is None
    assert CHAIN.least_probable(5, 8, 2) is None


def test_an_edge_that_has_all_but_faded_is_still_an_edge():
    chain = Chain(TransitionCounts.of([0, 0, 1], [0, 1, 0], [1e30, 1e-320, 1]))
    assert chain.most_probable(0, 0, 2).states == (0, 0, 0)
    assert chain.least_probable(0, 0, 2).states == (0, 1, 0)


def test_an_empty_chain_knows_nothing():
    chain = Chain(TransitionCounts.empty())
    assert chain.edge_rarity([0], [0]).tolist() == chain.node_rarity([0]).tolist() == [0]
    assert chain.most_probable(0, 0, 1) is None
