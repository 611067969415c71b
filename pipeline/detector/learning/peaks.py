"""What calibration needs of the held-out scores, gathered a batch at a time."""

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.detector.evidence import EVIDENCE
from pipeline.detector.policy.threshold import DAY, KEPT_PEAKS, SPELL, covered, spells
from pipeline.signals.registry import SIGNALS

NEAR = 0.75  # evidence; what is weaker can move no threshold

Alert = tuple[str | pl.Expr, ...]  # what the records of one would-be alert have in common


class Peaks:
    """For each of some columns, its highest value in each would-be alert."""

    def __init__(self, alerts: dict[str, Alert], above: float = -np.inf) -> None:
        self._alerts, self._above = alerts, above
        self._found: dict[str, list[pl.LazyFrame]] = {name: [] for name in alerts}

    @classmethod
    def of_signals(cls, vague: Alert) -> "Peaks":
        """A specific behaviour is one alert for as long as it goes on."""

        def alert(name: str) -> Alert:
            kind = SIGNALS[name].kind
            lasting = ("key", pl.col("clock") // DAY) if kind.of_host else ("key", "server")
            return lasting if kind.specific else vague

        return cls({f"evidence_{name}": alert(name) for name in EVIDENCE}, NEAR)

    def add(self, scored: pl.DataFrame) -> None:
        def merged(name: str) -> pl.LazyFrame:
            high = scored.lazy().filter(pl.col(name) > self._above)
            rows = pl.concat([*self._found[name], high.select(*self._alerts[name], peak=name)])
            return rows.group_by(pl.exclude("peak")).max().top_k(KEPT_PEAKS, by="peak")

        found = pl.collect_all(map(merged, self._alerts))
        self._found = {name: [rows.lazy()] for name, rows in zip(self._alerts, found, strict=True)}

    def descending(self) -> dict[str, Floats]:
        return {
            name.removeprefix("evidence_"): -np.sort(-rows.collect()["peak"].cast(float).to_numpy())
            for name, (rows,) in self._found.items()
        }


class Span:
    """The time that records cover."""

    def __init__(self) -> None:
        self._spells: list[pl.DataFrame] = []

    def add(self, scored: pl.DataFrame) -> None:
        rows = pl.concat([*self._spells, scored.select(spells(), first="clock", last="clock")])
        self._spells = [rows.group_by("spell").agg(pl.min("first"), pl.max("last"))]

    @property
    def active_days(self) -> float:
        return len(self._spells[0]) * SPELL / DAY

    @property
    def seconds(self) -> float:
        return covered(self._spells[0]["first", "last"].to_numpy().ravel(), longest_gap=DAY / 2)
