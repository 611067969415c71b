"""Search results by start state and hop count, computed when first used and kept under a bound."""

from collections.abc import Callable, Iterator

import numpy as np

from pipeline.arrays import Integers
from pipeline.markov.index import ABSENT

# Writes the rows of some start states for one hop count into a run of slots.
Fill = Callable[[Integers, int, slice], None]


class RowCache:
    """`table[:, slot]` is one row. A full table is emptied: rows are cheap in batches."""

    def __init__(self, states: int, hops: int, planes: int, capacity: int) -> None:
        self.capacity = min(capacity, hops * states)
        self.table = np.empty((planes, self.capacity, states))
        self._slot = np.full((hops + 1) * states, ABSENT, np.int32)
        self._used = 0

    @staticmethod
    def index_bytes(states: int, hops: int) -> int:
        return 4 * (hops + 1) * states

    def visit(
        self, windows: Integers, start: Integers, hops: Integers, fill: Fill
    ) -> Iterator[tuple[Integers, Integers]]:
        """Yield the `windows` in groups, with their slots, which hold until the next group."""
        _, capacity, states = self.table.shape
        keys = hops[windows] * states + start[windows]
        while len(windows):
            slots = self._slot[keys]
            missing = np.unique(keys[slots == ABSENT])
            if self._used + len(missing) <= capacity:
                self._add(missing, fill)
                yield windows, self._slot[keys].astype(np.int64)
                return
            self._add(missing[: capacity - self._used], fill)
            slots = self._slot[keys].astype(np.int64)
            held = slots != ABSENT
            yield windows[held], slots[held]
            windows, keys = windows[~held], keys[~held]
            self._slot.fill(ABSENT)
            self._used = 0

    def _add(self, keys: Integers, fill: Fill) -> None:
        if not len(keys):
            return
        hops, starts = np.divmod(keys, self.table.shape[2])
        for depth in np.unique(hops).tolist():
            chosen = hops == depth
            first, last = self._used, self._used + int(chosen.sum())
            fill(starts[chosen], depth, slice(first, last))
            self._slot[keys[chosen]] = np.arange(first, last)
            self._used = last
