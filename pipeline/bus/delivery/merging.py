"""Merging the input's partitions by message time, within a bounded delay and bounded memory.

An entity's records may be spread over the partitions of an unkeyed topic. Four things bring
them back into order, also on a backlog:

- A worker reads its own partitions evenly: no further than the one that is furthest behind.
  That point is its *mark*, and it is infinite once the worker has caught up. If messages have no
  key, it does not pass a silent partition for STRAGGLING: a producer sends each its own batches.
- Workers show each other their marks, and none runs more than a few rounds ahead (`Pacer`).
- Each block carries a *watermark*, the least of all marks: every older row has been sent. The
  next agent holds newer rows back (`Holdback`). Rows that were keyed by their entity are in order
  already, so their block's watermark lets them all go.
- Rows with one message time are released together, and their own times order them (`log_order`).

Nobody waits longer than PATIENCE for a worker that is gone. The order within one input
partition is always kept, since its times never go back and rows are released by time alone.
"""

import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.bus.delivery.frames import reordered, stacked
from pipeline.bus.redis.store import Store
from pipeline.bus.step import MESSAGE_TIME, Message
from pipeline.compiled import compiled
from pipeline.lookup import Lookup

PATIENCE = 5.0  # seconds
LEAD = 3  # rounds
IN_TRANSIT = 0.1  # seconds from a message's timestamp until a worker that keeps up has sent it
STRAGGLING = 1.8  # seconds from its timestamp for which a busy producer may hold a message back
LIVE = 2.0  # seconds; a watermark this fresh comes from a stream with no backlog
LIVE_PATIENCE = 0.2  # seconds


def message_times(
    messages: Sequence[Message], latest: float, now: float, caught_up: bool = False
) -> NDArray[np.float64]:
    """Timestamps made to rise. One from the future would otherwise delay all that follow it.

    Nothing follows those that end a partition, so they count as `now`. Otherwise time would stand
    still for a producer whose clock is ahead.
    """
    times = np.array([message.timestamp for message in messages], np.float64) / 1000
    if caught_up and times[-1] > now:
        times[np.flatnonzero(times <= now).max(initial=-1) + 1 :] = now
    return np.maximum.accumulate(np.where(times > now, latest, np.maximum(times, latest)))


def log_order(merged: pl.DataFrame) -> Integers:
    """The order of records whose message times are tied, as batches and backfills have them.

    Each input partition keeps its order, and they merge by the records' own times: when the
    connections ended, as a sensor writes them, or when they began if the log is sorted that way.
    """
    if "ts" not in merged or merged[MESSAGE_TIME].n_unique() == len(merged):
        return np.arange(len(merged))
    logged = np.lexsort([merged[name].to_numpy() for name in ("line", "offset", "partition")])
    partitions, sent, starts, durations = (
        merged[name].to_numpy()[logged] for name in ("partition", MESSAGE_TIME, "ts", "duration")
    )
    same_partition = np.diff(partitions) == 0
    choices = starts + np.where(np.isnan(durations), 0, durations), starts
    descents = [np.sum(same_partition & (np.diff(times) < 0)) for times in choices]
    own = choices[int(np.argmin(descents))]
    if min(descents) == 0:  # they tell more than the times of batches, which may overlap
        return logged[np.lexsort((sent, own))]
    # No later than its successor, so that one time from the future delays no other record.
    own = np.minimum(own, np.append(np.where(same_partition, own[1:], math.inf), math.inf))
    rising = _running_maxima(own, same_partition & (np.diff(sent) == 0))
    return logged[np.lexsort((rising, sent))]


def entity_order(merged: pl.DataFrame) -> Integers:
    """As `log_order`, but rows stay as they are if each entity's came from one input partition."""
    entities, partitions = Lookup(merged["key"].to_numpy()), merged["partition"].to_numpy()
    one_of_them = np.empty_like(partitions)
    one_of_them[entities.places] = partitions
    spread = np.any(one_of_them[entities.places] != partitions)
    return log_order(merged) if spread else np.arange(len(merged))


@compiled
def _running_maxima(values: Floats, goes_on: Flags) -> Floats:
    """The highest value so far in each run. `goes_on` says if the next value is of the same run."""
    highest = values.copy()
    for place in np.flatnonzero(goes_on):
        highest[place + 1] = max(highest[place + 1], highest[place])
    return highest


class Pacer:
    """Keeps one worker level with the others that read the input topic."""

    def __init__(self, store: Store) -> None:
        self._redis, self._key = store.redis, store.key("marks")
        self._recent: deque[float] = deque([-math.inf], maxlen=LEAD)
        self._shown: dict[int, float] = {}
        self._shown_at = 0.0

    def watermark(
        self,
        partitions: Iterable[int],
        begin: float,
        mark: float,
        now: float,
        fetched_until: float = -math.inf,
    ) -> float | None:
        """The watermark for a round that reads from `begin` to `mark`, or None if it should wait.

        The worker that is furthest behind never waits, or all might wait for each other.
        Each of its partitions has had a message as late as `fetched_until`. Their times never go
        back, so a worker that reads the whole topic need not wait for earlier ones in transit.
        """
        own, others, arrived_until = set(partitions), math.inf, max(now - IN_TRANSIT, fetched_until)
        for partition, entry in self._redis.hgetall(self._key).items():
            if int(partition) not in own:
                theirs, shown_at = map(float, entry.split())
                others = min(others, theirs) if now - shown_at < PATIENCE else others
                arrived_until = now - IN_TRANSIT
        if min(self._recent) > others and begin > others:
            return None
        self._recent.append(mark)
        # Just before the mark, since more messages may have exactly that time.
        return math.nextafter(min(mark, others, arrived_until), -math.inf)

    def show(self, partitions: Iterable[int], mark: float) -> None:
        """Tell the others that these partitions have been sent up to `mark`."""
        now, marks = time.time(), dict.fromkeys(partitions, mark)
        if marks and (marks != self._shown or (mark < math.inf and now - self._shown_at > 1)):
            self._redis.hset(self._key, mapping=dict.fromkeys(marks, f"{mark} {now}"))
            self._shown, self._shown_at = marks, now


@dataclass
class _Held:
    frame: pl.DataFrame  # the rows not released yet, in the order of their times
    times: Floats
    released: float  # the time up to which the others were
    due: float

    def release(self, until: float) -> pl.DataFrame:
        count = int(np.searchsorted(self.times, until, side="right"))
        ready, self.frame = self.frame.slice(0, count), self.frame.slice(count)
        self.times, self.released = self.times[count:], until
        return ready


class Holdback:
    """The blocks of one partition whose rows wait for their turn.

    They stay in Kafka, not in Redis: a new owner reads them again, and `unfinished` tells it
    which rows to keep.
    """

    def __init__(self) -> None:
        self._blocks: dict[int, _Held] = {}  # by offset
        self._watermark = -math.inf

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def unfinished(self) -> dict[str, float]:
        """For the offset of each held block, the time up to which its rows were released."""
        return {str(offset): held.released for offset, held in self._blocks.items()}

    def add(
        self,
        offset: int,
        frame: pl.DataFrame,
        watermark: float | None,
        now: float,
        released: float = -1.0,
    ) -> None:
        live = watermark is not None and now - watermark < LIVE
        due = now + (LIVE_PATIENCE if live else PATIENCE)
        frame = _by_time(frame)
        added = self._blocks[offset] = _Held(frame, frame[MESSAGE_TIME].to_numpy(), released, due)
        if released >= 0:
            added.release(released)
        for held in self._blocks.values():
            if held.times[-1] == added.times[0]:  # a tie that still grows
                held.due = max(held.due, due)
        if watermark is not None:
            self._watermark = max(self._watermark, watermark)

    def release(self, now: float, room: int) -> list[pl.DataFrame]:
        """The rows whose turn has come, as at most one frame. At most `room` bytes stay."""
        until, self._watermark = self._watermark, -math.inf
        for held in reversed(self._blocks.values()):
            room -= int(held.frame.estimated_size())
            if room < 0 or held.due <= now:
                until = max(until, float(held.times[-1]))
        pieces = []
        for offset, held in list(self._blocks.items()):
            if held.times[-1] <= until:
                pieces.append(self._blocks.pop(offset).frame)
            elif held.times[0] <= until:
                pieces.append(held.release(until))
        return [_by_time(stacked(pieces))] if pieces else []


def _by_time(rows: pl.DataFrame) -> pl.DataFrame:
    return reordered(rows, np.argsort(rows[MESSAGE_TIME].to_numpy(), kind="stable"))
