"""The extensible Markov model's memory: how often each transition was seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Integers
from pipeline.errors import RarepathError

MAX_COUNT = 1e100  # far enough from overflow that every sum of counts is finite


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """n[i][j] for each edge with a positive count, once, sorted by source and then by target."""

    source: Integers
    target: Integers
    count: Floats

    @classmethod
    def empty(cls) -> Self:
        return cls.of([], [])

    @classmethod
    def of(cls, source: ArrayLike, target: ArrayLike, count: ArrayLike | None = None) -> Self:
        """Sum the counts of repeated edges, in the order given. A count defaults to 1."""
        sources, targets = np.asarray(source, np.int64), np.asarray(target, np.int64)
        counts = np.ones(sources.shape) if count is None else np.asarray(count, np.float64)
        if not (counts.ndim == 1 and sources.shape == targets.shape == counts.shape):
            raise RarepathError("source, target and count must hold one value for each edge")
        if min(sources.min(initial=0), targets.min(initial=0)) < 0:
            raise RarepathError("a state id cannot be negative")
        if not ((counts >= 0) & (counts <= MAX_COUNT)).all():
            raise RarepathError(f"a transition count must lie between 0 and {MAX_COUNT:g}")
        order = np.lexsort((targets, sources))
        order = order[counts[order] > 0]
        sources, targets = sources[order], targets[order]
        new = (np.diff(sources, prepend=-1) != 0) | (np.diff(targets, prepend=-1) != 0)
        sums = np.bincount(np.cumsum(new) - 1, counts[order]).astype(np.float64)
        return cls(sources[new], targets[new], sums)

    @property
    def total(self) -> float:
        return float(self.count.sum())

    def __len__(self) -> int:
        return len(self.count)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TransitionCounts) and all(
            map(np.array_equal, self._columns, other._columns)
        )

    def __add__(self, other: Self) -> Self:
        return self.of(*map(np.concatenate, zip(self._columns, other._columns, strict=True)))

    def scaled(self, factor: float) -> Self:
        """Fade every count. An edge whose count reaches 0 is gone."""
        return self.of(self.source, self.target, self.count * factor)

    def merged(self, mapping: Mapping[int, int]) -> Self:
        """Rename the states in `mapping`, one step each, and sum the edges that then coincide."""
        ids, position = np.unique([self.source, self.target], return_inverse=True)
        renamed = np.array([mapping.get(state, state) for state in ids.tolist()], np.int64)
        source, target = renamed[position]
        return self.of(source, target, self.count)

    def strongest(self, limit: int) -> Self:
        """The `limit` heaviest edges. Among equal counts, lower ids stay."""
        kept = np.sort(np.argsort(-self.count, kind="stable")[:limit])
        return type(self)(self.source[kept], self.target[kept], self.count[kept])

    @property
    def _columns(self) -> tuple[Integers, Integers, Floats]:
        return self.source, self.target, self.count
