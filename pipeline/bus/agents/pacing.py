"""Keeps a backlog from outrunning the learner.

Weeks of a small network's traffic pass in seconds. Judged by the model of their first day, whatever
came later would stay new, and its false alerts would use up the budget. So every 12 hours of event
time, `assign` waits until `update` has taken all that it sent and the learner has made a version.
A live stream never waits, and neither does a backlog that the learner keeps up with unasked.
"""

import math
import time

import numpy as np
import polars as pl

from pipeline.bus.redis.store import Store
from pipeline.bus.step import MESSAGE_TIME, Output
from pipeline.durations import HOUR

# Message times. Two hashes have one for each partition: how far `assign` had come when it last
# waited, and how far `update` has come. A string has how far the learner has come when asked.
AWAITED, UPDATED, LEARNED = "awaited_until", "updated_until", "learned_until"

# When `assign` is this much event time ahead of the learner, it waits. A run on files does the
# same.
LEAD_SECONDS = 12 * HOUR
MIN_LEAD_RECORDS = 500  # fewer teach too little to be worth the wait
LEARNER_SECONDS = 60.0  # In this much time on the wall clock, the learner makes a version unasked.
PATIENCE_SECONDS = 20.0  # After waiting this long, `assign` goes on without the learner.
FIRST_SHARE, MIN_SHARE = 1 / 16, 1 / 64  # of a full round


class Lead:
    """How far one `assign` worker is ahead of the learner."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.share = 1.0 if store.settings.frozen else FIRST_SHARE  # of a full round, to fetch next
        self._clock, self._seconds, self._records = -math.inf, 0.0, 0
        self._since = time.monotonic()  # when it began to count, or to wait
        self._unasked: dict[int, float] = {}
        self._awaited: float | None = None

    def resize(self, records: pl.DataFrame) -> None:
        """A round cannot be interrupted, so it should hold only half of the lead."""
        first, last = _period(records) if "ts" in records else (0.0, 0.0)
        growth = min(LEAD_SECONDS / 2 / max(last - first, 1), 2)
        if not self._store.settings.frozen:
            self.share = min(max(self.share * growth, MIN_SHARE), 1)

    def note(self, records: pl.DataFrame) -> None:
        """Count the records of a round that has gone to `update`."""
        if self._store.settings.frozen or "ts" not in records or self._awaited is not None:
            return
        first, last = _period(records)
        self._seconds += max(last - (self._clock if self._clock > -math.inf else first), 0)
        self._clock, self._records = max(self._clock, last), self._records + len(records)
        if self._seconds >= LEAD_SECONDS and self._records >= MIN_LEAD_RECORDS:
            if time.monotonic() - self._since < LEARNER_SECONDS:
                # Not the last, which `update` may hold back for what follows it.
                self._awaited = float(records[MESSAGE_TIME][len(records) // 2])
                self._unasked = {records["partition"][-1]: self._awaited}
            self._seconds, self._records, self._since = 0.0, 0, time.monotonic()

    def may_go_on(self) -> bool:
        if self._awaited is None:
            return True
        if self._unasked:
            self._store.redis.hset(self._store.key(AWAITED), mapping=self._unasked)
            self._unasked = {}
        if _learned(self._store) >= self._awaited:
            self._awaited, self._since = None, time.monotonic()
            return True
        return time.monotonic() - self._since > PATIENCE_SECONDS


def note_updated(partition: int, assigned: pl.DataFrame, output: Output) -> None:
    output.put(UPDATED, {str(partition): repr(float(assigned[MESSAGE_TIME].to_numpy().max()))})


def answer_assign(store: Store, output: Output) -> bool:
    """For the learner: whether `assign` waits for a version now. It goes on with this commit."""
    learned = _learned(store)
    if not (waiting := [each for each in _times(store, AWAITED) if each > learned]):
        return False
    if (updated := max(_times(store, UPDATED), default=-math.inf)) < min(waiting):
        return False
    output.set(LEARNED, repr(updated).encode())
    return True


def _period(flows: pl.DataFrame) -> tuple[float, float]:
    """When the flows were logged, without the few that may have a wrong time."""
    ends = flows["ts"].to_numpy() + np.nan_to_num(flows["duration"].to_numpy())
    first, last = np.quantile(ends, [0.02, 0.98]).tolist()
    return first, last


def _learned(store: Store) -> float:
    return float(store.get(LEARNED) or -math.inf)


def _times(store: Store, key: str) -> list[float]:
    return list(map(float, store.redis.hvals(store.key(key))))
