"""The scores that the path-search paper compares its metrics with. Higher is stranger."""

import numpy as np
import polars as pl

from pipeline.arrays import Floats, Integers
from pipeline.markov import PADDING, Chain


def rarities(chain: Chain, windows: Integers) -> dict[str, Floats]:
    """How rare each window's last hop and state are. An entity's first record has no rare hop."""
    source, target = windows[:, -2:].T
    return {
        "edge_rarity": -np.where(source == PADDING, 1.0, chain.edge_rarity(source, target)),
        "node_rarity": -chain.node_rarity(target),
    }


def similarity_cost(hops: int) -> pl.Expr:
    """-ln of the product of a trajectory's similarities, from one entity's `distance` column.

    The paper does not define a similarity. Here it is 1 / (1 + distance).
    """
    cost = pl.col("distance").cast(pl.Float64).log1p()
    # A running sum would round equal trajectories differently, and so break their ties.
    return pl.sum_horizontal(cost.shift(back) for back in range(hops + 1))
