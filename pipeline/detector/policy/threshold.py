"""Thresholds: set from a budget of false alerts, then following normal traffic within bounds.

Each signal has its own. The specific ones share most of the budget, and the vague ones the rest.
What a quiet one leaves goes to its fellows, so a noisy signal raises no threshold but its own.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.signals.registry import JUDGES, SIGNALS

DAY = 86_400.0
ROWS_A_DAY = 1000  # where records have no time, so that a budget of 10 is 1% of them
SPELL = 1800.0  # seconds; an entity that passes the threshold within one spell costs one alert
AIM = 0.5  # of the budget, so that an ordinary bad day stays within it
VAGUE_SHARE = 0.2  # of that, since an alert that cannot say what it looks like is seldom worth one
MARGIN = 1.05  # times the held-out peak
VAGUE_MARGIN = 1.1  # their thresholds rest on the very highest peaks, which vary more
# So that attacks in the baseline hide no others, a specific signal ignores this many of its
# highest peaks whatever the budget, and its threshold goes no higher than this.
IGNORED_PEAKS, HIGHEST_SPECIFIC = 2, 1.5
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


def shared_thresholds(
    peaks: Mapping[str, Floats], allowed: float, margin: float = MARGIN
) -> dict[str, float]:
    """The lowest threshold for each signal at which at most `allowed` peaks pass in all."""
    wanted = {name: int(np.sum(each * margin > 1)) for name, each in peaks.items()}
    thresholds = dict.fromkeys(peaks, 1.0)
    waiting = sorted(wanted, key=lambda name: (wanted[name], name))
    for place, name in enumerate(waiting):
        specific = SIGNALS[name].kind.specific
        rank = min(int(allowed / (len(waiting) - place)), wanted[name])
        allowed -= rank
        rank = max(rank, IGNORED_PEAKS * specific)
        if rank < wanted[name]:
            level = float(peaks[name][rank]) * margin
            thresholds[name] = min(level, HIGHEST_SPECIFIC) if specific else level
    return thresholds


@dataclass(frozen=True)
class Calibration:
    """Held-out peaks, so that any score can be given a threshold for any budget."""

    peaks: dict[str, Floats]  # for each of the papers' scores
    days: float  # of traffic behind them
    signal_peaks: dict[str, Floats] = field(default_factory=dict)  # of each signal's strength
    # For each signal, the thresholds that the last days proposed, over the trained one.
    recent: dict[str, list[float]] = field(default_factory=dict)

    def threshold(self, score: str, budget: float) -> float:
        if score == "default":
            return 1.0
        peaks = self.peaks[score]
        level = float(peaks[min(int(AIM * budget * self.days), len(peaks) - 1)])
        # A path of probability 0 is always flagged, or else nothing ever would be.
        return min(level, math.nextafter(STRANGEST.get(score, math.inf), 0))

    def keeps(self, score: str, budget: float) -> bool:
        """Whether any threshold on this score can keep the budget."""
        return self.threshold(score, budget) < math.nextafter(STRANGEST.get(score, math.inf), 0)

    def trained(self, budget: float) -> dict[str, float]:
        allowed, peaks = AIM * budget * self.days, self.signal_peaks
        specific = {name: peaks[name] for name in peaks if SIGNALS[name].kind.specific}
        vague = {name: peaks[name] for name in peaks if name not in specific}
        return (
            dict.fromkeys(JUDGES, 1.0)
            | shared_thresholds(specific, (1 - VAGUE_SHARE) * allowed)
            | shared_thresholds(vague, VAGUE_SHARE * allowed, VAGUE_MARGIN)
        )

    def row_thresholds(self, budget: float) -> dict[str, float]:
        """For records with no time. A share of rows has no bad days, so it needs no reserve."""
        return shared_thresholds(self.signal_peaks, budget * self.days, margin=1)

    def signal_thresholds(self, budget: float) -> dict[str, float]:
        """By the median of a week, so that three days of anything move them nowhere."""

        def moved(name: str) -> float:
            week = [*[1.0] * FOLLOWED_DAYS, *self.recent.get(name, ())][-FOLLOWED_DAYS:]
            return float(np.median(week))

        return {name: max(level * moved(name), 1) for name, level in self.trained(budget).items()}

    def followed(self, marks: pl.DataFrame, days: float, budget: float) -> Self:
        """Take in a day or more: columns `key`, `cause` and `peak`, in descending order."""
        proposed = self._vague(marks, days, budget) | self._specific(marks, days, budget)
        weeks = {n: [*self.recent.get(n, ()), new][-FOLLOWED_DAYS:] for n, new in proposed.items()}
        return replace(self, recent=self.recent | weeks)

    def _vague(self, marks: pl.DataFrame, days: float, budget: float) -> dict[str, float]:
        """An entity that went beyond a signal's highest possible threshold has no say that day.
        An outbreak does just that, on however many hosts."""
        trained = {n: t for n, t in self.trained(budget).items() if not SIGNALS[n].kind.specific}
        bound = HIGHEST * pl.col("cause").replace_strict(trained, default=0.0)
        ordinary = marks.filter((pl.col("peak") <= bound).all().over("key"))
        proposed = _proposed(ordinary, trained, AIM * VAGUE_SHARE * budget * days, VAGUE_MARGIN)
        ratios = {n: min(max(proposed[n] / level, LOWEST), HIGHEST) for n, level in trained.items()}
        return {n: r for n, r in ratios.items() if r >= 1 or len(ordinary) == len(marks)}

    def _specific(self, marks: pl.DataFrame, days: float, budget: float) -> dict[str, float]:
        """These never pass the trained one, or they would follow the attacks that they find. They
        sink a step at a time, since only peaks near today's threshold are reported."""
        trained = {n: t for n, t in self.trained(budget).items() if SIGNALS[n].kind.specific}
        today = self.signal_thresholds(budget)
        proposed = _proposed(marks, trained, AIM * (1 - VAGUE_SHARE) * budget * days, MARGIN)
        return {n: min(max(proposed[n], LOWEST * today[n]) / t, 1) for n, t in trained.items()}


def _proposed(
    marks: pl.DataFrame, names: Iterable[str], allowed: float, margin: float
) -> dict[str, float]:
    peaks = {name: marks.filter(cause=name)["peak"].to_numpy() for name in names}
    return shared_thresholds(peaks, allowed, margin)
