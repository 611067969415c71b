"""Timers that a host kept in the baseline. One that moves to another address is no new beacon.

A timer is known by its host, its port, its period and the size of what it sends. Each is stored
as the cells of a grid around that period and size.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.keys import Keys, mix

# The step of ln(period) and ln(bytes), and the peers with which the host must have kept the timer.
# A program that follows its server to a new address repeats itself closely. Time servers and
# peer-to-peer programs vary more, but draw many peers from a pool.
GRIDS = ((0.08, 1), (0.25, 4))
SHARED = 10  # hosts; with more, a peer's next address will have a crowd of its own


class Timers(NamedTuple):
    timer: Keys  # of its entity, of its port if services use that, and of whether it failed
    beat_period: Floats  # ln(seconds)
    beat_size: Floats  # ln(bytes sent)
    housekeeping: Flags  # NTP and the like, which change their period as they go

    def cells(self, grid: int, longer: int = 0, larger: int = 0) -> Keys:
        step = GRIDS[grid][0]
        periods, sizes = np.round(np.array([self.beat_period, self.beat_size]) / step).astype(int)
        periods = (periods + longer) * ~self.housekeeping
        return mix(self.timer.astype(np.uint64), np.full(len(sizes), grid), periods, sizes + larger)


def known_cells(rhythmic: pl.DataFrame) -> Keys:
    """In ascending order, from the measures of training records that kept a rhythm."""
    rhythmic = rhythmic.filter(pl.col("key").n_unique().over("server") <= SHARED)
    timers, known = Timers._make(rhythmic[name].to_numpy() for name in Timers._fields), []
    for grid, (_, least) in enumerate(GRIDS):
        near = pl.concat(
            rhythmic.select("server", cell=timers.cells(grid, *steps)).unique()
            for steps in product((-1, 0, 1), repeat=2)
        )
        peers = near.group_by("cell").agg(pl.col("server").n_unique())
        known.append(peers.filter(pl.col("server") >= least)["cell"].to_numpy())
    return np.unique(np.concatenate(known))


def are_known(timers: Timers, known: Keys) -> Flags:
    if not len(known):
        return np.zeros(len(timers.timer), bool)
    cells = np.stack([timers.cells(grid) for grid in range(len(GRIDS))])
    found: Flags = known.take(np.searchsorted(known, cells), mode="clip") == cells
    return np.asarray(found.any(axis=0))
