"""The period that the logs cover. Only times with records count, so gaps and wrong dates do not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.relations import Relations

MOST_MOMENTS = 10_000
SLOTS = 64  # equal parts of the period, each a bit
ROUTINE = 1 / 3  # a relation that is used in the first and in the last such part is routine


@dataclass(frozen=True)
class Period:
    moments: Floats  # ascending: the start of each step of time in which a connection began
    step: float  # seconds

    @classmethod
    def of(cls, starts: Iterable[Floats]) -> Self:
        moments, step = np.empty(0), 60.0
        for some in starts:
            moments = np.union1d(moments, some // step * step)
            while len(moments) > MOST_MOMENTS:
                step *= 2
                moments = np.unique(moments // step * step)
        return cls(moments, step)

    @property
    def seconds(self) -> float:
        return len(self.moments) * self.step

    def share_before(self, times: Floats) -> Floats:
        """From 0 to just under 1."""
        places = np.searchsorted(self.moments, times, side="right") - 1
        shares: Floats = np.maximum(places, 0) / len(self.moments)
        return shares

    def slots(self, starts: Floats, ends: Floats) -> pl.Series:
        """A bit for each slot that a connection was open in."""
        first, last = ((self.share_before(t) * SLOTS).astype(np.uint64) for t in (starts, ends))
        every = np.uint64(2**SLOTS - 1)
        return pl.Series((every << first) & (every >> (SLOTS - 1 - last)))

    def with_routine(self, relations: Relations) -> Relations:
        """What went on from beginning to end stands in for a baseline, and the rest is new.

        It has no levels, so it vouches for no rhythm and no upload. New relations inside are kept
        out of their hosts' roles, or a scan would make its source look like an explorer.
        """
        table = relations.table
        first, last = (self.share_before(table[name].to_numpy()) for name in ("first", "last"))
        routine = pl.lit(pl.Series((first < ROUTINE) & (last >= 1 - ROUTINE)))
        inside = pl.col("direction") == "internal"
        return replace(
            relations, table=table.with_columns(trained=routine, suspect=inside & ~routine)
        )
