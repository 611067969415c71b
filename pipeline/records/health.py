"""Faults of a sensor or of a feed that show only in many records together."""

from collections import Counter
from collections.abc import Mapping
from math import inf

import polars as pl

from pipeline.arrays import Floats
from pipeline.durations import DAY
from pipeline.records.order import count_late, mostly_falls, times_of
from pipeline.records.times import latest_so_far

MIN_RECORDS = 50  # A fault gets a notice only when this many records have it.
WINDOW = 100_000  # records, after which the counts begin again, so that a new fault soon shows
WRONG_DATE = 365 * DAY  # seconds ahead of the records that follow
# For each fault: the share of the records that must have it, and what the notice says of them.
FAULTS = {
    "half_seen": (
        0.01,
        "connections were seen in only one direction, so the sensor is half blind and their other "
        "bytes are unknown. Check that its tap or mirror port gets both directions.",
    ),
    "out_of_order": (
        0.1,
        "records came far out of order, so beacons and bursts may be missed or mismeasured. Send "
        "the oldest first. Logs in a folder are put in order; a pipe, a topic or a list is not.",
    ),
}

CHECKED = ("ts", "duration", "half_seen", "lookup")  # the columns that the check needs


def notices(counts: Mapping[str, int], records: int) -> dict[str, str]:
    """A sentence for each fault that so many of the records have."""
    return {
        fault: f"{counts[fault]:,} {text}"
        for fault, (share, text) in FAULTS.items()
        if counts[fault] >= max(MIN_RECORDS, share * records)
    }


class HealthCheck:
    """Follows a stream of flows, and gives each notice once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._reported: set[str] = set()
        self._latest: dict[tuple[int, str], float] = {}  # start and end, by partition

    def count(self, flows: pl.DataFrame, partition: int = 0) -> dict[str, int]:
        """Returns how many of these records have each fault."""
        if "ts" not in flows or flows.is_empty():
            return {}
        starts, ends = times_of(flows)
        late = min(self._late(starts, (partition, "start")), self._late(ends, (partition, "end")))
        found = {"half_seen": int(flows["half_seen"].sum()), "out_of_order": late}
        if self._counts["records"] >= WINDOW:
            self._counts.clear()
        self._counts.update(found, records=len(flows))
        return found

    def new_notices(self) -> list[str]:
        due = notices(self._counts, self._counts["records"])
        new = [text for fault, text in due.items() if fault not in self._reported]
        self._reported.update(due)
        return new

    def _late(self, times: Floats, clock: tuple[int, str]) -> int:
        before, latest = self._latest.get(clock, -inf), latest_so_far(times, times)[-1]
        if before > latest + WRONG_DATE:
            before = -inf
        self._latest[clock] = max(before, latest)
        return len(times) if mostly_falls(times) else count_late(times, before)
