"""The period that the logs cover. Only times with records count, so gaps and wrong dates do not."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.columns import extended
from pipeline.ranking.weights import NATS, SCALES, TERMS, WEAK
from pipeline.records.schema import INBOUND
from pipeline.relations import Relations
from pipeline.relations.index import SEVERAL_HOSTS
from pipeline.relations.schema import CLIENTS_OF_A_SERVICE

MAX_MOMENTS = 10_000
ROUTINE = 1 / 3  # A relation is routine if it is used in the first and the last third.
SERVICE = ("server", "proto", "port")
_LEVEL_OF_TERM = {"rhythm": "rhythm", "volume": "uploaded", "dns_tunnel": "name_bytes"}


@dataclass(frozen=True)
class Period:
    moments: Floats  # ascending: the start of each step of time in which a connection began
    step: float  # seconds

    @classmethod
    def of(cls, starts: Iterable[Floats]) -> Self:
        moments, step = np.empty(0), 60.0
        for some in starts:
            moments = np.union1d(moments, some // step * step)
            while len(moments) > MAX_MOMENTS:
                step *= 2
                moments = np.unique(moments // step * step)
        return cls(moments, step)

    @property
    def seconds(self) -> float:
        return len(self.moments) * self.step

    def share_before(self, times: Floats) -> Floats:
        """The share of the period that lies before each time, from 0 to just under 1."""
        places = np.searchsorted(self.moments, times, side="right") - 1
        shares: Floats = np.maximum(places, 0) / len(self.moments)
        return shares

    def with_hindsight(self, relations: Relations) -> Relations:
        """What went on from beginning to end stands in for the training logs, and the rest is new.

        A relation whose behaviour would be a finding is no witness for others, or the victims of an
        outbreak would vouch for each other. That does not hold for a standing service.
        """
        marked = self._marked(relations.table)
        outward = pl.col("direction") != "internal"
        striking = outward & pl.any_horizontal(
            TERMS[term].weight * (pl.col(level) / SCALES[level]).log1p() >= WEAK * NATS
            for term, level in _LEVEL_OF_TERM.items()
        )
        # The visitors of a public service come and go, so there it is the service that goes on.

        routine = pl.col("routine") | (pl.col("standing") & INBOUND)
        flagged = pl.when(striking & ~routine & ~pl.col("standing")).then("last")
        table = marked.with_columns(trained=routine, flagged=flagged)[relations.table.columns]
        return replace(relations, table=table, hindsight=True)

    def standing_services(self, relations: Relations) -> pl.DataFrame:
        """The services that many hosts use, or that several use from early on until halfway."""
        return self._marked(relations.table).filter("standing").select(SERVICE).unique()

    def _marked(self, table: pl.DataFrame) -> pl.DataFrame:
        early, late = (self.share_before(table[name].to_numpy()) for name in ("first", "last"))
        first, last, clients = pl.col("early"), pl.col("late"), pl.len().over(SERVICE)
        lasting = (first.min().over(SERVICE) < ROUTINE) & (last.max().over(SERVICE) >= 1 / 2)
        return extended(table, early=early, late=late).with_columns(
            routine=(first < ROUTINE) & (last >= 1 - ROUTINE),
            standing=(lasting & (clients >= SEVERAL_HOSTS)) | (clients >= CLIENTS_OF_A_SERVICE),
        )
