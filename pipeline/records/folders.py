"""The logs in a folder, and their records in order of time."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.errors import RarepathError
from pipeline.records import limits
from pipeline.records.envelopes import TOO_DEEP, UNKNOWN
from pipeline.records.formats import Recogniser
from pipeline.records.parsing import parse_file
from pipeline.records.stream import NoText

HEAD_BYTES = 64 << 10  # of a file, to tell what it holds
HEAD_STRETCHES = 20  # more than the longest line
MERGED_FILES = 32  # read side by side, each with a batch in memory
_FOREIGN = (UNKNOWN, "not valid JSON", TOO_DEEP, limits.TOO_LONG)  # as any file may be rejected

END = pl.col("ts") + pl.col("duration").fill_null(0)  # when a sensor writes a record


@dataclass(frozen=True)
class Log:
    """What the head of a file shows."""

    path: Path
    start: float  # about when its first records were written; infinite if it has none with a time
    may_hold_flows: bool


def files_in(folder: Path) -> list[Path]:
    """The regular files at any depth. One that several links lead to is listed once."""

    def refuse(error: OSError) -> None:
        raise RarepathError(f"cannot read {error.filename}: {error.strerror}")

    files, seen = [], {folder.resolve()}

    def is_new(path: Path) -> bool:
        known = len(seen)
        seen.add(path.resolve())
        return len(seen) > known

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(Path(parent, name))]
        paths = (Path(parent, name) for name in sorted(names))
        files += [path for path in paths if path.is_file() and is_new(path)]
    return files


def survey(path: Path, recognise: Recogniser) -> Log:
    try:
        for _, out in zip(
            range(HEAD_STRETCHES), parse_file(path, recognise, size=HEAD_BYTES), strict=False
        ):
            if timed := [frame.select(END) for frame in out.frames if "ts" in frame]:
                return Log(path, pl.concat(timed).min().item(), True)
            if out.frames or out.rejections or out.skipped:
                faults = any(not reason.startswith(_FOREIGN) for _, reason in out.rejections)
                mixed = bool(out.skipped) and out.may_be_mixed
                return Log(path, inf, bool(out.frames) or faults or mixed)
    except NoText:
        pass
    return Log(path, inf, False)


def in_order(
    logs: Sequence[Log], read: Callable[[Path], Iterator[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Merge the records of logs by the time of their writing, keeping the order within each."""
    waiting = deque(sorted(logs, key=lambda log: log.start))
    reading: list[_Reader] = []
    while waiting or reading:
        reached = min((reader.times[-1] for reader in reading), default=inf)
        has_room = len(reading) < MERGED_FILES
        if waiting and has_room and waiting[0].start <= reached:
            reading.append(_Reader(read(waiting.popleft().path)))
        else:
            parts = [part for reader in reading if len((part := reader.take(reached))[0])]
            batch = pl.concat(rows for rows, _ in parts)
            if len(parts) > 1:
                batch = batch[np.argsort(np.concatenate([t for _, t in parts]), kind="stable")]
            yield batch
        reading = [reader for reader in reading if reader.refill()]


class _Reader:
    def __init__(self, batches: Iterator[pl.DataFrame]) -> None:
        self._batches = batches
        self._rows = pl.DataFrame()
        self._latest = -inf
        self.times = np.empty(0)  # for each row that is held, the latest time up to it

    def refill(self) -> bool:
        """Hold some rows, unless the file has ended."""
        if not len(self.times) and (batch := next(self._batches, None)) is not None:
            ends = batch.select(END).to_numpy()[:, 0] if "ts" in batch else np.zeros(len(batch))
            self.times = np.maximum.accumulate(ends).clip(self._latest)
            self._rows, self._latest = batch, self.times[-1]
        return bool(len(self.times))

    def take(self, until: float) -> tuple[pl.DataFrame, Floats]:
        count = int(np.searchsorted(self.times, until, "right"))
        taken = self._rows[:count], self.times[:count]
        self._rows, self.times = self._rows[count:], self.times[count:]
        return taken
