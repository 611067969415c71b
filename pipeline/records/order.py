"""Records in the order in which a sensor writes them: telling it, sorting, and merging logs."""

from collections.abc import Iterable, Iterator
from math import inf

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.records.times import latest_so_far
from pipeline.spool import Spool, evenly_cut

# Sensors write a record up to this many seconds after its end, when the connection times out.
USUAL_DELAY = 900.0
MAX_LATE_SHARE = 0.03  # A log with more late records is sorted. Sensors' own logs have fewer.
MERGED_AT_ONCE = 32  # logs that are read side by side, each with a batch in memory
SPOOLED_ROWS = 4096  # in each batch of a sorted run that waits on disk
_FALLING_SHARE = 0.9  # A log has its newest first if this share of its steps go back in time.
_MIN_FALLING_STEPS = 8  # fewer may fall by chance
_TIE_BREAKS = ("ts", "src_ip", "src_port", "dst_ip", "dst_port", "id")

Batches = Iterator[pl.DataFrame]


def times_of(batch: pl.DataFrame) -> tuple[Floats, Floats]:
    """When each record began and ended. KDD rows have no time, and get zeros."""
    starts = batch["ts"].to_numpy() if "ts" in batch else np.zeros(len(batch))
    if "ts" not in batch or "duration" not in batch:
        return starts, starts
    return starts, starts + batch["duration"].fill_null(0).to_numpy()


def is_disordered(starts: Floats, ends: Floats) -> bool:
    """Whether records, or an even sample of them, follow neither their starts nor their ends."""
    if mostly_falls(ends) or mostly_falls(starts):
        return not (_rises(ends) or _rises(starts))
    return all(count_late(times) > MAX_LATE_SHARE * len(times) for times in (ends, starts))


def count_late(times: Floats, latest: float = -inf) -> int:
    """How many of these times lie further behind an earlier one than a sensor's delay explains."""
    return int(np.count_nonzero(times < latest_so_far(times, times).clip(latest) - USUAL_DELAY))


def mostly_falls(times: Floats) -> bool:
    """Whether the newest come first, which need not span a long time to do harm."""
    falling = int(np.count_nonzero(times[1:] < times[:-1]))
    rising = int(np.count_nonzero(times[1:] > times[:-1]))
    return falling >= max(_MIN_FALLING_STEPS, _FALLING_SHARE * (falling + rising))


def _rises(times: Floats) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def in_time_order(batch: pl.DataFrame) -> pl.DataFrame:
    """Sort records by their ends and then by content, so that their order of arrival is lost."""
    return batch.sort(pl.Series(times_of(batch)[1]), *_TIE_BREAKS, maintain_order=True)


def sorted_on_disk(batches: Batches) -> Batches:
    """A whole log in order of time, in bounded memory."""
    return merged((-inf, _spooled([in_time_order(batch)])) for batch in batches)


def merged(logs: Iterable[tuple[float, Batches]]) -> Batches:
    """Merge the records of logs by their ends, keeping the order within each.

    Each log comes with the time of its first record, in that order, and is opened only then.
    """
    logs = iter(logs)
    waiting = next(logs, None)
    reading: list[_Reader] = []
    while waiting or reading:
        reached = min((reader.times[-1] for reader in reading), default=inf)
        if waiting and waiting[0] <= reached:
            reading = _with_room(reading)
            reading.append(_Reader(waiting[1]))
            waiting = next(logs, None)
        else:
            parts = [reader.take(reached) for reader in reading if reader.times[0] <= reached]
            batch = pl.concat(rows for rows, _ in parts)
            if len(parts) > 1:
                batch = batch[np.argsort(np.concatenate([t for _, t in parts]), kind="stable")]
            yield batch
        reading = [reader for reader in reading if reader.refill()]


def _with_room(reading: list["_Reader"]) -> list["_Reader"]:
    """Merge too many open logs into one on disk. A record goes there once for each level."""
    while len(last := reading[-MERGED_AT_ONCE:]) == MERGED_AT_ONCE:
        if last[0].level != last[-1].level:
            break
        rest = merged((-inf, reader.rest()) for reader in last)
        reading = [*reading[:-MERGED_AT_ONCE], _Reader(_spooled(rest), last[0].level + 1)]
        reading[-1].refill()
    return reading


def _spooled(batches: Iterable[pl.DataFrame]) -> Batches:
    """Write the batches to disk now, and give them back in small parts."""
    spool = Spool(in_memory=0)
    for part in evenly_cut(batches, SPOOLED_ROWS):
        spool.append(part)
    return _drained(spool)


def _drained(spool: Spool) -> Batches:
    with spool:
        yield from spool


class _Reader:
    def __init__(self, batches: Batches, level: int = 0) -> None:
        self._batches, self.level = batches, level
        self._rows = pl.DataFrame()
        self.times = np.empty(0)  # for each row that is held, the latest time up to it

    def refill(self) -> bool:
        """Hold some rows, unless the log has ended."""
        while not len(self.times) and (batch := next(self._batches, None)) is not None:
            _, ends = times_of(batch)
            self._rows, self.times = batch, latest_so_far(ends, ends)
        return bool(len(self.times))

    def take(self, until: float) -> tuple[pl.DataFrame, Floats]:
        count = int(np.searchsorted(self.times, until, "right"))
        taken = self._rows[:count], self.times[:count]
        self._rows, self.times = self._rows[count:], self.times[count:]
        return taken

    def rest(self) -> Batches:
        while self.refill():
            yield self.take(inf)[0]
