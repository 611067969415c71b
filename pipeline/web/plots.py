"""Drawings over time. Places are percentages, with y running down, so a plot fits any screen."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from pipeline.words import moment

MINUTE, HOUR, DAY = 60, 3600, 86_400
TICK_STEPS = (1, 5, 15, MINUTE, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY)
TICK_ROOM = 10.0  # percent of the width, for one label
# A longer silence is drawn this many buckets wide, so that one wrong time squeezes nothing.
LONGEST_GAP = 16
BAR = 0.8  # of a bucket's width
MARGIN = 0.02  # This share of the time shown is added at each end.
THINNEST = 3  # percent of the height, so that the least bar still shows


class Tick(NamedTuple):
    place: float
    label: str


class Plot(NamedTuple):
    title: str
    remark: str
    layers: dict[str, str]  # SVG paths, by their class in the style sheet
    across: list[Tick]
    up: list[Tick]


class Axis:
    """Buckets of `step` seconds, or records, side by side. `buckets` are those in use, in order."""

    def __init__(self, buckets: Sequence[float], step: float, timed: bool = True) -> None:
        self.step, self._buckets, self._timed = step, buckets, timed
        gaps = (min(after - before, LONGEST_GAP) for before, after in pairwise(buckets))
        self._places = list(accumulate(gaps, initial=0.0))
        self.length = self._places[-1] + 1  # in buckets

    @classmethod
    def between(cls, start: float, end: float) -> "Axis":
        step = max(end - start, 1.0)
        return cls([start / step], step)

    @classmethod
    def around(cls, start: float, end: float) -> "Axis":
        margin = MARGIN * max(end - start, MINUTE)
        return cls.between(start - margin, end + margin)

    def x(self, clock: float) -> float:
        bucket = clock / self.step
        index = max(bisect_right(self._buckets, bucket) - 1, 0)
        limit = self._places[index + 1] if index + 1 < len(self._places) else self.length
        place = min(self._places[index] + bucket - self._buckets[index], limit)
        return 100 * max(place, 0) / self.length

    def bars(self, buckets: Iterable[float], heights: Iterable[float]) -> str:
        width = 100 * BAR / self.length
        return "".join(
            f"M{self.x(bucket * self.step):.2f} 100v-{max(height, THINNEST):.0f}h{width:.2f}V100"
            for bucket, height in zip(buckets, heights, strict=True)
            if height > 0
        )

    def cuts(self) -> str:
        """A line through the middle of each silence that is drawn shorter than it was."""
        return "".join(
            f"M{100 * (place + LONGEST_GAP / 2) / self.length:.2f} 0V100"
            for place, (before, after) in zip(self._places, pairwise(self._buckets), strict=False)
            if after - before > LONGEST_GAP
        )

    def ticks(self) -> list[Tick]:
        least = self.step * self.length * TICK_ROOM / 100
        if self._timed:
            step = next((s for s in TICK_STEPS if s >= least), DAY * round_up(least / DAY))
        else:
            step = round_up(max(least, 1))
        clocks = {
            n * step
            for bucket in self._buckets
            for n in range(math.ceil(bucket * self.step / step), self._last_tick(bucket, step))
        }
        ticks: list[Tick] = []
        for clock in sorted(clocks):
            x = self.x(clock)
            if x < 98 and (not ticks or x - ticks[-1].place >= 0.99 * TICK_ROOM):
                ticks.append(Tick(x, self._label(clock, step)))
        return ticks

    def _last_tick(self, bucket: float, step: float) -> int:
        """Ticks also fall into a silence that is drawn to scale."""
        index = bisect_right(self._buckets, bucket)
        gap = self._buckets[index] - bucket if index < len(self._buckets) else 1
        return math.ceil((bucket + (gap if gap <= LONGEST_GAP else 1)) * self.step / step)

    def _label(self, clock: float, step: float) -> str:
        if not self._timed:
            return f"{clock:,.0f}"
        time = moment(clock)
        if clock % DAY == 0:
            return f"{time:%b} {time.day}"
        return format(time, "%H:%M" if step >= MINUTE else "%H:%M:%S")


class Scale:
    """Heights for values up to `highest`. With `root`, a flood leaves the rest readable."""

    def __init__(self, highest: float, root: bool = False) -> None:
        self._top, self._power = round_up(max(highest, 1)), 0.5 if root else 1.0

    def height(self, value: float) -> float:
        return 100 * math.pow(max(value, 0) / self._top, self._power)

    def ticks(self, label: Callable[[float], str] = "{:,.0f}".format) -> list[Tick]:
        middle = self._top * 0.5 ** (1 / self._power)
        values = (0, middle, self._top) if middle.is_integer() else (0, self._top)
        return [Tick(100 - self.height(value), label(value)) for value in values]


def round_up(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 4, 6, 8, 10) if power * factor >= least)
