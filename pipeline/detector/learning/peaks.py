"""What calibration needs of the held-out scores, gathered a batch at a time."""

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.detector.policy.threshold import HALF_HOUR, covered, half_hours
from pipeline.durations import DAY

KEPT_PEAKS = 5000

AlertKey = tuple[str | pl.Expr, ...]  # what the records of one would-be alert have in common


class Peaks:
    """For each of some columns, its highest value in each would-be alert."""

    def __init__(self, alerts: dict[str, AlertKey]) -> None:
        self._alerts = alerts
        self._found: dict[str, list[pl.LazyFrame]] = {name: [] for name in alerts}

    def add(self, scored: pl.DataFrame) -> None:
        def merged(name: str) -> pl.LazyFrame:
            new = scored.lazy().select(*self._alerts[name], peak=name)
            rows = pl.concat([*self._found[name], new])
            return rows.group_by(pl.exclude("peak")).max().top_k(KEPT_PEAKS, by="peak")

        found = pl.collect_all(map(merged, self._alerts))
        self._found = {name: [rows.lazy()] for name, rows in zip(self._alerts, found, strict=True)}

    def descending(self) -> dict[str, Floats]:
        return {
            name: -np.sort(-rows.collect()["peak"].cast(float).to_numpy())
            for name, (rows,) in self._found.items()
        }


class Span:
    """The time that records cover."""

    def __init__(self) -> None:
        self._half_hours: list[pl.DataFrame] = []

    def add(self, scored: pl.DataFrame) -> None:
        rows = pl.concat(
            [*self._half_hours, scored.select(half_hours(), first="clock", last="clock")]
        )
        self._half_hours = [rows.group_by("half_hour").agg(pl.min("first"), pl.max("last"))]

    @property
    def active_days(self) -> float:
        return len(self._half_hours[0]) * HALF_HOUR / DAY

    @property
    def seconds(self) -> float:
        return covered(self._half_hours[0]["first", "last"].to_numpy().ravel(), longest_gap=DAY / 2)
