import numpy as np
import polars as pl
import pytest

from pipeline.markov import Chain, TransitionCounts
from pipeline.study.baselines import rarities, similarity_cost


def test_rarities_by_hand():
    chain = Chain(TransitionCounts.of([0, 0, 1], [0, 1, 0], [5, 3, 2]))
    found = rarities(chain, np.array([[1, 0, 1], [0, 1, 1], [-1, -1, 0], [0, 0, 9]]))
    assert found["edge_rarity"] == pytest.approx([-0.3, 0, -1, 0])
    assert found["node_rarity"] == pytest.approx([-0.3, -0.3, -0.7, 0])


def test_the_product_of_similarities_covers_one_entitys_trajectory():
    records = pl.DataFrame({"key": [1, 2, 1, 1], "distance": [1.0, 9.0, 3.0, 4.0]})
    costs = records.select(similarity_cost(hops=1).over("key")).to_series()
    assert np.exp(-costs.to_numpy()) == pytest.approx([1 / 2, 1 / 10, 1 / 8, 1 / 20])
