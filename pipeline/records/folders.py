"""The logs in a folder, and their records in order of time."""

import os
import re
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
from pipeline.records.formats.name_logs import NAMELESS
from pipeline.records.parsing import parse_file
from pipeline.records.stream import NoText
from pipeline.records.times import latest_so_far

HEAD_BYTES = 64 << 10  # of a file, to tell what it holds
HEAD_STRETCHES = 20  # more than the longest line
MERGED_FILES = 32  # read side by side, each with a batch in memory
_FOREIGN = (UNKNOWN, "not valid JSON", TOO_DEEP, limits.TOO_LONG)  # as any file may be rejected
_NAME_LOG = re.compile("(?<![a-z])(?:dns|ssl|tls|http|dhcp)(?![a-z])")  # where no header tells

END = pl.col("ts") + pl.col("duration").fill_null(0)  # when a sensor writes a record


@dataclass(frozen=True)
class Log:
    """What the head of a file shows."""

    path: Path
    start: float  # about when its first records were written; infinite if it has none with a time
    may_hold_flows: bool
    # When its first sighting was made, if it has those and no flow: it is read beside the flows.
    names_start: float | None = None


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
    names_start, mixed = None, False
    try:
        for number, out in enumerate(parse_file(path, recognise, size=HEAD_BYTES), 1):
            if out.frames:
                timed = [frame.select(END) for frame in out.frames if "ts" in frame]
                return Log(path, pl.concat(timed).min().item() if timed else inf, True)
            if names_start is None and (sighted := out.sighted()) is not None:
                names_start = sighted["ts"].to_numpy().min()
            of_names = names_start is not None or NAMELESS in out.skipped
            if of_names or out.skipped:
                mixed = out.may_be_mixed and not (of_names and _NAME_LOG.search(path.name))
            if not of_names and any(not why.startswith(_FOREIGN) for _, why in out.rejections):
                return Log(path, inf, True)
            if of_names and names_start is None and not mixed:
                continue  # to its first name
            told = of_names or out.skipped or out.rejections
            if (told and not mixed) or number >= HEAD_STRETCHES:
                break
    except NoText:
        pass
    return Log(path, inf, mixed, names_start)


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


def _written(batch: pl.DataFrame) -> Floats:
    if "ts" not in batch:
        return np.zeros(len(batch))
    return batch.select(END if "duration" in batch else "ts").to_numpy()[:, 0]


class _Reader:
    def __init__(self, batches: Iterator[pl.DataFrame]) -> None:
        self._batches = batches
        self._rows = pl.DataFrame()
        self._latest = -inf
        self.times = np.empty(0)  # for each row that is held, the latest time up to it

    def refill(self) -> bool:
        """Hold some rows, unless the file has ended."""
        if not len(self.times) and (batch := next(self._batches, None)) is not None:
            ends = _written(batch)
            self.times = latest_so_far(ends, ends).clip(self._latest)
            self._rows, self._latest = batch, self.times[-1]
        return bool(len(self.times))

    def take(self, until: float) -> tuple[pl.DataFrame, Floats]:
        count = int(np.searchsorted(self.times, until, "right"))
        taken = self._rows[:count], self.times[:count]
        self._rows, self.times = self._rows[count:], self.times[count:]
        return taken
