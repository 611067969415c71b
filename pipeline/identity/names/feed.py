"""The sightings in files, each taken in at its own time among the flows."""

from collections.abc import Iterable, Iterator
from math import inf

import numpy as np
import polars as pl

from pipeline.identity.names.joining import Names
from pipeline.identity.names.servers import SKEW
from pipeline.records.schema import KDD, NO_FLOWS, NO_SIGHTINGS
from pipeline.records.times import latest_so_far

FIRST_REQUEST = 300.0  # seconds into a connection, by which it has said whom it wants
MAX_WAITING = 200_000  # sightings that wait for their time; more are taken in early


class NameFeed:
    """`beside` are the sightings of whole logs of names, in order of time."""

    def __init__(self, names: Names, sensor: str | None, beside: Iterable[pl.DataFrame]) -> None:
        self._names, self._beside = names, iter(beside)
        self._waiting = NO_SIGHTINGS  # in order of time
        self._pulled = -inf  # the time up to which the logs of names have been read
        self._clock = -inf  # the time that the flows have reached
        self._sensor = sensor
        self._early: list[pl.DataFrame] = []  # rows of lookups that wait for the next batch
        self._mixed = False

    def add(self, sightings: pl.DataFrame) -> None:
        """Take sightings that stand among the flows of one log."""
        self._mixed = True
        self._hold(sightings)

    def named(
        self, batches: Iterable[pl.DataFrame], *, live: bool, rolling: bool
    ) -> Iterator[pl.DataFrame]:
        """Unless it is `live`, a mixed log is read a batch ahead, for names that follow flows.

        A `rolling` run leaves its last queries for the next one, which may have their responses.
        """
        held: list[pl.DataFrame] = []
        for batch in batches:
            held.append(batch)
            while len(held) > (self._mixed and not live):
                yield from self._join(held.pop(0))
        for batch in held:
            yield from self._join(batch)
        while self._pull():
            yield from self._lookup_rows()
        self._take_early(len(self._waiting))
        if not rolling and len(unanswered := self._names.unanswered()):
            self._early.append(unanswered)
        yield from self._lookup_rows()

    def _join(self, flows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        self._sensor = flows["sensor"][0]
        if "ts" not in flows:
            yield flows
            return
        starts, lasted = flows["ts"].to_numpy(), np.nan_to_num(flows["duration"].to_numpy())
        named_by = starts + np.fmin(lasted, FIRST_REQUEST) + SKEW
        clocks = latest_so_far(named_by, starts + lasted).clip(self._clock)
        self._clock = clocks[-1]
        while len(flows):
            while self._pulled <= clocks[0] and self._pull():
                pass
            yield from self._lookup_rows()
            while len(self._waiting) < MAX_WAITING / 2 and self._pull():
                pass
            count = int(np.searchsorted(clocks, self._pulled))
            before = np.searchsorted(clocks[:count], self._waiting["ts"].to_numpy())
            due = int(np.searchsorted(before, count))
            named = self._names.join(flows[:count], self._waiting[:due], before[:due])
            flows, clocks, self._waiting = flows[count:], clocks[count:], self._waiting[due:]
            yield self._of_this_sensor(named) if len(named) > count else named

    def _pull(self) -> bool:
        if (sightings := next(self._beside, None)) is None:
            self._pulled = inf
            return False
        times = sightings["ts"].to_numpy()
        self._pulled = max(self._pulled, latest_so_far(times, times)[-1])
        self._hold(sightings)
        return True

    def _hold(self, sightings: pl.DataFrame) -> None:
        self._waiting = pl.concat([self._waiting, sightings])
        if not self._waiting["ts"].is_sorted():
            self._waiting = self._waiting.sort("ts", maintain_order=True)
        self._take_early(len(self._waiting) - MAX_WAITING)

    def _take_early(self, count: int) -> None:
        if count > 0:
            rows = self._names.join(NO_FLOWS, self._waiting[:count])
            self._waiting = self._waiting[count:]
            if len(rows):
                self._early.append(rows)

    def _lookup_rows(self) -> Iterator[pl.DataFrame]:
        while self._early:
            rows = self._early.pop(0)
            self._sensor = self._sensor or rows["sensor"][0]
            if self._sensor != KDD:
                yield self._of_this_sensor(rows)

    def _of_this_sensor(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(sensor=pl.lit(self._sensor))
