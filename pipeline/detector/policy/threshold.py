"""The threshold: set from a budget of false alerts, then following normal traffic within bounds."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats

DAY = 86_400.0
SPELL = 1800.0  # seconds; an entity that passes the threshold within one spell costs one alert
AIM = 0.5  # of the budget, so that an ordinary bad day stays within it
MARGIN = 0.15
FLOOR = 2.5  # a very uniform network should not alert on a slightly larger packet
IMPOSSIBLE = 10_000.0  # stands for -ln(0), since a score is finite
_LOGARITHMIC = ("trajectory", "metric1", "metric3", "metric3_gamma")
STRANGEST = dict.fromkeys(_LOGARITHMIC, IMPOSSIBLE) | {"metric2": 1.0}
KEPT_PEAKS = 5000

LOWEST, HIGHEST = 0.9, 1.25  # times the trained threshold
FOLLOWED_DAYS = 7


def spells() -> pl.Expr:
    return (pl.col("clock") // SPELL).alias("spell")


def covered(clocks: Floats, longest_gap: float) -> float:
    """The seconds that these times span, less what an outage or a wrong timestamp would add."""
    return float(np.minimum(np.diff(np.sort(clocks)), longest_gap).sum())


def peaks_of(scored: pl.DataFrame, score: pl.Expr) -> Floats:
    """The highest scores of each entity in each spell, in descending order."""
    peaks = scored.group_by("key", spells()).agg(peak=score.max())["peak"]
    return peaks.top_k(KEPT_PEAKS).sort(descending=True).to_numpy().astype(np.float64)


@dataclass(frozen=True)
class Calibration:
    """Held-out peaks, so that any score can be given a threshold for any budget."""

    peaks: dict[str, Floats]  # for each score that can be selected
    days: float  # of traffic behind them
    recent: list[float] = field(default_factory=list)  # each day's own threshold, over the trained

    def trained(self, score: str, budget: float) -> float:
        peaks = self.peaks[score]
        level = float(peaks[min(int(AIM * budget * self.days), len(peaks) - 1)])
        if score == "default":
            return max(level + MARGIN, FLOOR)
        # A path of probability 0 is always flagged, or else nothing ever would be.
        return min(level, math.nextafter(STRANGEST.get(score, math.inf), 0))

    def keeps(self, score: str, budget: float) -> bool:
        """Whether any threshold on this score can keep the budget."""
        return self.trained(score, budget) < math.nextafter(STRANGEST.get(score, math.inf), 0)

    def threshold(self, score: str, budget: float) -> float:
        """The median of a week, so that three days of anything move it nowhere."""
        week = [*[1.0] * FOLLOWED_DAYS, *self.recent][-FOLLOWED_DAYS:]
        return self.trained(score, budget) * (float(np.median(week)) if score == "default" else 1)

    def followed(self, marks: pl.DataFrame, days: float, budget: float) -> Self:
        """Take in the peaks of a day or more: columns `key` and `peak`, in descending order.

        An entity that passed the highest possible threshold is left out that day, so that an
        outbreak cannot raise the threshold, on however many hosts.
        """
        trained = self.trained("default", budget)
        ordinary = marks.filter(pl.col("peak").max().over("key") <= HIGHEST * trained)
        peaks = ordinary["peak"]
        rank = int(AIM * budget * days)
        if rank >= len(peaks) and len(ordinary) < len(marks):
            return self
        level = max(peaks[rank] + MARGIN if rank < len(peaks) else 0.0, FLOOR)
        ratio = min(max(level / trained, LOWEST), HIGHEST)
        return replace(self, recent=[*self.recent, ratio][-FOLLOWED_DAYS:])
