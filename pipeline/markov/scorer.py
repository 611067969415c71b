"""Metrics 1 to 3 for batches of trajectories, against one version of the chain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers
from pipeline.errors import RarepathError
from pipeline.markov import metrics
from pipeline.markov.chain import PADDING, Chain
from pipeline.markov.index import ABSENT
from pipeline.markov.metrics import LEAST, MOST, PLANES, RANKED, TAIL, Metrics
from pipeline.markov.rows import RowCache
from pipeline.paths import best_costs, working_bytes

# Of the memory bound. The rest is for a batch's own arrays: some 300 bytes a window at 10 hops.
ROW_SHARE = 15 / 16


class Ends(NamedTuple):
    """For each window: the positions of its first and last states, and the hops between them."""

    start: Integers
    target: Integers
    hops: Integers
    searchable: Integers  # the windows that have a hop, and both ends in the chain


class TrajectoryScorer:
    """Scores windows of `hops` + 1 state ids, newest last.

    A window that is padded on the left with -1 is scored on the hops that it has. With none it is
    neutral: every value is 1, and so every logarithm is 0. A window's result depends on nothing
    but that window and the chain. A scorer keeps rows between calls, so threads cannot share one.
    """

    def __init__(self, chain: Chain, hops: int, memory_bytes: int = 256 << 20) -> None:
        if hops < 1:
            raise RarepathError(f"a trajectory needs at least 1 hop, not {hops}")
        self.chain, self.hops = chain, hops
        states = len(chain.states)
        fixed = working_bytes(states) + 2 * RowCache.index_bytes(states, hops)
        row = 8 * ((PLANES + 1) * states + 2)
        capacity = (int(memory_bytes * ROW_SHARE) - fixed) // row
        if capacity < 1:
            raise RarepathError(
                f"searching {states:,} states over {hops} hops does not fit in {memory_bytes:,} "
                f"bytes; raise the memory bound above {(fixed + row) / ROW_SHARE:,.0f}"
            )
        self._rows = RowCache(states, hops, PLANES, capacity)
        self._moments = np.empty((self._rows.capacity, 2))
        self._metric1_rows = RowCache(states, hops, 1, capacity)

    def score(self, windows: ArrayLike) -> Metrics:
        ids = self._checked(windows)
        ends = self._ends(ids)
        observed = self.chain.trajectory_cost(ids)
        values = np.empty((5, len(ids)))  # the fields of Metrics after the first
        values[:] = np.where(ends.hops == 0, 0.0, -np.inf)
        for group, slots in self._rows.visit(ends.searchable, ends.start, ends.hops, self._fill):
            cost, found = observed[group], np.empty((5, len(group)))
            metrics.compare(self._rows.table, slots, ends.target[group], cost, found)
            seen = np.flatnonzero(cost < np.inf)
            fitted = metrics.log_gamma_tail(cost[seen], *self._moments[slots[seen]].T)
            found[4] = found[0]
            found[4, seen] = np.logaddexp(found[0, seen], fitted)
            values[:, group] = found
        return Metrics(0.0 - observed, *values)

    def log_metric1(self, windows: ArrayLike) -> Floats:
        """Metric 1 alone, which needs one search of the two, and only the ends of a window."""
        ends, rows = self._ends(self._checked(windows)), self._metric1_rows
        values = np.where(ends.hops == 0, 0.0, -np.inf)
        for group, slots in rows.visit(ends.searchable, ends.start, ends.hops, self._fill_metric1):
            values[group] = 0.0 - rows.table[MOST, slots, ends.target[group]]
        return values

    def _checked(self, windows: ArrayLike) -> Integers:
        ids = np.ascontiguousarray(windows, np.int64)
        if ids.ndim != 2 or ids.shape[1] != self.hops + 1:
            raise ValueError(f"windows must be (n, {self.hops + 1}), not {ids.shape}")
        return ids

    def _ends(self, ids: Integers) -> Ends:
        first = np.where(ids[:, -1] == PADDING, self.hops, np.argmax(ids != PADDING, axis=1))
        start = self.chain.position(ids[np.arange(len(ids)), first])
        target, hops = self.chain.position(ids[:, -1]), self.hops - first
        searchable = np.flatnonzero((hops > 0) & (start != ABSENT) & (target != ABSENT))
        return Ends(start, target, hops, searchable)

    def _fill(self, starts: Integers, hops: int, slots: slice) -> None:
        rows = self._rows.table[:, slots]
        best_costs(self.chain.most_probable_space, starts, hops, out=rows[MOST])
        best_costs(self.chain.least_probable_space, starts, hops, out=rows[LEAST])
        rows[RANKED] = rows[MOST]
        rows[RANKED].sort()
        metrics.summarise(rows[RANKED], rows[TAIL], self._moments[slots])

    def _fill_metric1(self, starts: Integers, hops: int, slots: slice) -> None:
        rows = self._metric1_rows.table[MOST, slots]
        best_costs(self.chain.most_probable_space, starts, hops, out=rows)
