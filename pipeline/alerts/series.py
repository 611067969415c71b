"""An activity's connections and bytes over time, in a bounded number of buckets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.arrays import Floats

BUCKETS = 64


@dataclass
class Series:
    """Buckets are a power of two wide and begin at multiples of that, so any two series add up."""

    step: int  # seconds
    first: int  # the number of its first bucket since the epoch
    connections: list[int]
    sent: list[int]  # bytes

    @classmethod
    def of(cls, times: Floats, connections: Floats, sent: Floats, step: int = 1) -> Self:
        earliest, latest = int(times.min() // 1), int(times.max() // 1)
        while latest // step - earliest // step >= BUCKETS:
            step *= 2
        buckets = (times // step - earliest // step).astype(np.intp)
        sums = (list(map(int, np.bincount(buckets, each))) for each in (connections, sent))
        # JSON readers take 64 bits, and a record may claim any size.
        return cls(step, earliest // step, *([min(n, 2**63 - 1) for n in each] for each in sums))

    def __add__(self, other: "Series") -> "Series":
        return self.of(
            np.concatenate([self._times, other._times]),
            np.array([*self.connections, *other.connections], float),
            np.array([*self.sent, *other.sent], float),
            max(self.step, other.step),
        )

    @property
    def _times(self) -> Floats:
        return (self.first + np.arange(len(self.sent), dtype=float)) * self.step
