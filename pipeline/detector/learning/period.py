"""The period that the logs cover. Only times with records count, so gaps and wrong dates do not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.columns import extended
from pipeline.ranking.weights import NATS, SCALES, TERMS, WEAK
from pipeline.relations import Relations

MOST_MOMENTS = 10_000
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

    def with_hindsight(self, relations: Relations) -> Relations:
        """What went on from beginning to end stands in for the training logs, and the rest is new.

        A new relation whose behaviour would be a finding is no witness for others, or the victims
        of an outbreak would vouch for each other.
        """
        table = relations.table
        early, late = (self.share_before(table[name].to_numpy()) for name in ("first", "last"))
        table = extended(table, early=early, late=late)
        # The visitors of a public service come and go, so there it is the service that goes on.
        inbound, service = (
            pl.col("direction") == "inbound",
            ("server", "proto", "port", "direction"),
        )
        first = pl.when(inbound).then(pl.col("early").min().over(service)).otherwise("early")
        last = pl.when(inbound).then(pl.col("late").max().over(service)).otherwise("late")
        routine = (first < ROUTINE) & (last >= 1 - ROUTINE)
        striking = pl.any_horizontal(
            TERMS[term].weight * (pl.col(level) / SCALES[level]).log1p() >= WEAK * NATS
            for term, level in (
                ("rhythm", "rhythm"),
                ("volume", "uploaded"),
                ("dns_tunnel", "name_bytes"),
            )
        ) & (pl.col("direction") != "internal")
        flagged = pl.when(striking & ~routine).then("last")
        table = table.with_columns(trained=routine, flagged=flagged).drop("early", "late")
        return replace(relations, table=table, hindsight=True)
