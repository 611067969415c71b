"""An index of patterns, made once and used for every batch.

Each pattern is filed under one of its conditions: the one whose values the fewest other patterns
share. A record is compared only with the patterns that are filed under its own values.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.alerts.matching.conditions import Condition, Pattern
from pipeline.arrays import Flags, Floats, Integers


class Matches(NamedTuple):
    """Pairs of a record's place in its batch and an id's place in the index. None is repeated."""

    rows: Integers
    ids: Integers


class PatternIndex:
    def __init__(self, patterns: Sequence[Pattern], conditions: Mapping[str, Condition]) -> None:
        """A pattern with a condition that is not in `conditions` cannot match, and is left out."""
        patterns = [each for each in patterns if each.values.keys() <= conditions.keys()]
        self.ids, self._id_places = np.unique([each.id for each in patterns], return_inverse=True)
        self._until = np.array([each.until for each in patterns])
        self._tables = [
            _Table(condition, values)
            for name, condition in conditions.items()
            if any(values := [each.values.get(name, ()) for each in patterns])
        ]
        if self._tables:
            rarest = np.argmin([table.crowding() for table in self._tables], axis=0)
            for place, table in enumerate(self._tables):
                table.file(rarest == place)

    def matches(self, records: pl.DataFrame) -> Matches:
        if not self._tables or records.is_empty():
            return Matches(np.zeros(0, np.int64), np.zeros(0, np.int64))
        found = [each for table in self._tables for each in table.candidates(records)]
        rows, patterns = np.concatenate(found, axis=1)
        for table in self._tables:
            if not (met := table.meets(records, rows, patterns)).all():
                rows, patterns = rows[met], patterns[met]
        if np.isfinite(until := self._until[patterns]).any():
            in_time = ~(records["ts"].to_numpy()[rows] >= until)
            rows, patterns = rows[in_time], patterns[in_time]
        pairs = pl.Series(rows * len(self.ids) + self._id_places[patterns]).unique()
        return Matches(*np.divmod(pairs.to_numpy(), len(self.ids)))


class _Table:
    """The spans that the patterns name for one condition."""

    def __init__(self, condition: Condition, values: Sequence[Collection[str]]) -> None:
        self._scale = condition.scale({value for named in values for value in named})
        self._columns = [each.alias(str(place)) for place, each in enumerate(condition.columns)]
        self._read = list({name for each in condition.columns for name in each.meta.root_names()})
        spans = [(p, *self._scale.spans[v]) for p, named in enumerate(values) for v in named]
        self._patterns, self._firsts, self._stops = np.array(spans).T
        self._size = self._stops.max() + 1  # how many numbers the scale has
        self._named = np.array([bool(named) for named in values])
        # With a stretch of the number line for each pattern, one search tests all patterns.
        self._starts = np.sort(self._patterns * self._size + self._firsts)
        self._ends = np.sort(self._patterns * self._size + self._stops)
        self._first_span = np.searchsorted(self._patterns, np.arange(len(values) + 1))

    def crowding(self) -> Floats:
        """For each pattern, how often other spans overlap its own. Infinite if it has none."""
        opened, closed = (np.bincount(e, minlength=self._size) for e in (self._firsts, self._stops))
        overlaps_below = np.append(0, np.cumsum(np.cumsum(opened - closed)))
        overlaps = overlaps_below[self._stops] - overlaps_below[self._firsts]
        return np.where(
            self._named, np.bincount(self._patterns, overlaps, len(self._named)), np.inf
        )

    def file(self, chosen: Flags) -> None:
        """File the chosen patterns under each number in their spans."""
        ours = chosen[self._patterns]
        spans, numbers = _spread(self._firsts[ours], self._stops[ours])
        order = np.argsort(numbers)
        self._filed = self._patterns[ours][spans[order]]
        self._offsets = np.searchsorted(numbers[order], np.arange(self._size + 1))
        self._still_to_test = self._named & ~chosen

    def candidates(self, records: pl.DataFrame) -> Iterator[tuple[Integers, Integers]]:
        """The rows, each with a pattern that is filed under one of its values."""
        for numbers in self._numbers(records) if len(self._filed) else ():
            rows, places = _spread(self._offsets[numbers], self._offsets[numbers + 1])
            yield rows, self._filed[places]

    def meets(self, records: pl.DataFrame, rows: Integers, patterns: Integers) -> Flags:
        met: Flags = ~self._still_to_test[patterns]
        if len(open_pairs := np.flatnonzero(~met)):
            # A row may be in many pairs, and its text is read only once.
            asked = np.bincount(rows[open_pairs], minlength=len(records)) > 0
            places = (np.cumsum(asked) - 1)[rows[open_pairs]]
            for numbers in self._numbers(records[self._read].filter(asked)):
                met[open_pairs] |= self._in_spans(patterns[open_pairs], numbers[places])
        return met

    def _in_spans(self, patterns: Integers, numbers: Integers) -> Flags:
        points = patterns * self._size + numbers
        firsts, stops = self._first_span[patterns], self._first_span[patterns + 1]
        inside: Flags = (points >= self._starts[firsts]) & (points < self._ends[stops - 1])
        # Only a pattern with several spans can have gaps between those two ends.
        unsure = np.flatnonzero(inside & (stops - firsts > 1))
        opened = np.searchsorted(self._starts, points[unsure], side="right")
        inside[unsure] = opened > np.searchsorted(self._ends, points[unsure], side="right")
        return inside

    def _numbers(self, records: pl.DataFrame) -> list[Integers]:
        return [self._scale.numbers(column) for column in records.select(self._columns)]


def _spread(firsts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """Expand spans into all their numbers. Return each number's span, and the numbers."""
    lengths = stops - firsts
    spans = np.repeat(np.arange(len(lengths)), lengths)
    return spans, np.arange(len(spans)) + (stops - np.cumsum(lengths))[spans]
