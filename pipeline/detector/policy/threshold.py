"""Thresholds that training sets: for the papers' own scores, and for rows that have no time.

The default score of flows needs none. Its floor is 1, and the grouper keeps the budget above that.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.durations import DAY
from pipeline.ranking.budget import AIM

ROWS_A_DAY = 1000  # where records have no time, so that a budget of 10 is 1% of them
HALF_HOUR = DAY / 48  # An entity that passes a threshold often within this time costs one alert.
IMPOSSIBLE = 10_000.0  # stands for -ln(0), since a score is finite
_LOGARITHMIC = ("trajectory", "metric1", "metric3", "metric3_gamma")
STRANGEST = dict.fromkeys(_LOGARITHMIC, IMPOSSIBLE) | {"metric2": 1.0}
ODDNESS = "oddness"  # the name under which the sum of the papers' terms is calibrated


def half_hours() -> pl.Expr:
    return (pl.col("clock") // HALF_HOUR).alias("half_hour")


def covered(clocks: Floats, longest_gap: float) -> float:
    """The seconds that these times span, less what an outage or a wrong timestamp would add."""
    return float(np.minimum(np.diff(np.sort(clocks)), longest_gap).sum())


@dataclass(frozen=True)
class Calibration:
    """The highest scores of held-out records, so that any budget can be given a threshold."""

    peaks: dict[str, Floats]  # for each score, in descending order
    days: float  # of traffic behind them

    def threshold(self, score: str, budget: float) -> float:
        if score == "default":
            return 1.0
        # A path of probability 0 is always flagged, or else nothing ever would be.
        return min(self._passed_by(score, AIM * budget), _just_under_strangest(score))

    def keeps(self, score: str, budget: float) -> bool:
        """Whether any threshold on this score can keep the budget."""
        return self.threshold(score, budget) < _just_under_strangest(score)

    def row_nats(self, budget: float) -> float:
        """The nats that flag a row with no time. A share of rows has no bad days to allow for."""
        return self._passed_by(ODDNESS, budget)

    def _passed_by(self, score: str, a_day: float) -> float:
        peaks = self.peaks[score]
        return float(peaks[min(int(a_day * self.days), len(peaks) - 1)])


def _just_under_strangest(score: str) -> float:
    return math.nextafter(STRANGEST.get(score, math.inf), 0)
