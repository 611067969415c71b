"""The score over time, in constant memory, and where it falls on a chart."""

import math
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl

from pipeline.words import moment, rounded

BUCKETS = 600
LONGEST_GAP = 0.1  # of the chart, so that one wrong timestamp does not squeeze the rest
WIDTH, HEIGHT = 1000, 190
LABEL_ROOM = 110
TIME_STEPS = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400, 7 * 86_400)


class Timeline:
    """Buckets of `step` seconds, or records. The step doubles whenever there are too many."""

    def __init__(self) -> None:
        self.step = 1
        self.buckets = pl.DataFrame()

    def add(self, scored: pl.DataFrame, threshold: float) -> None:
        new = scored.select(
            bucket=(pl.col("clock") / self.step).floor(),
            peak="score",
            flagged="flagged",
            threshold=pl.lit(threshold, pl.Float64),
        )
        self.buckets = _merged(pl.concat([self.buckets, new]))
        while len(self.buckets) > BUCKETS:
            self.step *= 2
            self.buckets = _merged(self.buckets.with_columns(pl.col("bucket") // 2))


class Bar(NamedTuple):
    x: float
    peak: float  # y
    threshold: float
    flagged: bool


class Chart:
    """A timeline in the coordinates of a drawing, WIDTH by HEIGHT, with y running down."""

    def __init__(self, timeline: Timeline, timed: bool) -> None:
        buckets = timeline.buckets.sort("bucket")
        self._step, self._timed = timeline.step, timed
        self._starts: list[float] = buckets["bucket"].to_list()
        longest = max(LONGEST_GAP * len(buckets), 1)
        gaps = (min(after - before, longest) for before, after in pairwise(self._starts))
        self._places = list(accumulate(gaps, initial=0.0))
        self.bar_width = WIDTH / (self._places[-1] + 1)
        self._top = 1.05 * max(*buckets["peak"], *buckets["threshold"], 1e-6)
        self.bars = [
            Bar(
                place * self.bar_width,
                self.y(row["peak"]),
                self.y(row["threshold"]),
                row["flagged"],
            )
            for place, row in zip(self._places, buckets.iter_rows(named=True), strict=True)
        ]

    def x(self, clock: float) -> float:
        bucket = clock / self._step
        index = max(bisect_right(self._starts, bucket) - 1, 0)
        room = self._places[index + 1] if index + 1 < len(self._places) else math.inf
        place = min(self._places[index] + bucket - self._starts[index], room)
        return min(max(place * self.bar_width, 0), WIDTH)

    def y(self, score: float) -> float:
        return HEIGHT * (1 - max(score, 0) / self._top)

    def score_ticks(self) -> list[tuple[float, str]]:
        step = _round_step(self._top / 6)
        return [(self.y(n * step), rounded(n * step)) for n in range(int(self._top / step) + 1)]

    def time_ticks(self) -> list[tuple[float, str]]:
        least = self._step * LABEL_ROOM / self.bar_width
        steps = [step for step in TIME_STEPS if step >= least and self._timed]
        step = steps[0] if steps else _round_step(max(least, 1))
        clocks = sorted({math.ceil(start * self._step / step) * step for start in self._starts})
        ticks: list[tuple[float, str]] = []
        for clock in clocks:
            x = self.x(clock)
            if x < WIDTH - LABEL_ROOM / 3 and (not ticks or x - ticks[-1][0] >= 0.9 * LABEL_ROOM):
                ticks.append((x, self._label(clock, step)))
        return ticks

    def _label(self, clock: float, step: float) -> str:
        if not self._timed:
            return f"{clock:,.0f}"
        form = "%Y-%m-%d" if step >= 86_400 else "%b %d, %H:%M" if step >= 60 else "%H:%M:%S"
        return format(moment(clock), form)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _merged(buckets: pl.DataFrame) -> pl.DataFrame:
    return buckets.group_by("bucket").max()
