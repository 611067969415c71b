"""Which records earlier runs have taken, so that a rolling run takes each one once.

Logs are renamed, copied, compressed and piped, so records are known by their content:

- A *block* is the checksum of consecutive records of one log. Blocks are small enough to keep for
  months, and they pass over a log that comes again, whole or grown.
- The latest records are also kept one by one, for copies that begin or end inside a block.
- A file that was read to its end, and has not changed, is not parsed again.

Only `take` marks records, so those that were read ahead of a run's early end are not lost.
"""

import hashlib
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.durations import DAY, HOUR
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.kinds import kind_of_batch
from pipeline.records.rotation import rotated_since

BLOCK_RECORDS = 4096
MAX_BLOCKS = 100_000
RECENT_RECORDS = 250_000  # 8 bytes each
MAX_FILES = 100_000
MAX_NAMED = 1000
SETTLED = HOUR  # seconds without a change, after which nobody is taken to be writing a file
FUTURE = DAY  # seconds ahead of this machine's clock, from which a record's time is wrong
SAMPLED_BYTES = 4096  # at each end of a file, to tell it from another of the same size and time

KEY, STRETCH = "bookmark_key", "bookmark_stretch"  # columns that `unread` adds and `take` removes
_WRAP = 1 << 64

Part = TypeVar("Part")


class Block(NamedTuple):
    first: int  # the key of its first record
    records: int
    checksum: int  # the sum of their keys
    latest: float  # the latest of their times


_BLOCKS = {"first": pl.UInt64, "records": pl.UInt32, "checksum": pl.UInt64, "latest": pl.Float64}


@dataclass(frozen=True)
class SavedBookmarks:
    blocks: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_BLOCKS))
    recent: bytes = b""  # keys, the oldest first
    files: list[str] = field(default_factory=list)  # the longest unseen first
    forgotten_until: float | None = None  # the latest time of a block that had to make room
    # Logs that were named one by one, with the time in nanoseconds up to which each was read.
    named: dict[str, int] = field(default_factory=dict)


class Bookmarks:
    """Pass each log through `unread` and `read_through`, and each batch through `take` on use.

    A `patient` run leaves an unfinished last line for the next one.
    """

    def __init__(self, saved: SavedBookmarks, *, patient: bool = True) -> None:
        self.patient = patient
        self.read_before = 0  # records that were left out
        self.unchanged_files = 0
        self.found_empty = False  # the logs hold no record yet
        self.too_old = 0  # records that were left out, since their blocks may have been forgotten
        self._forgotten_until = saved.forgotten_until
        self._blocks: dict[int, list[Block]] = {}  # by first key
        for row in saved.blocks.iter_rows():
            self._blocks.setdefault(row[0], []).append(Block(*row))
        self._last_block: dict[int, Block] = {}  # of each stretch
        self._recent = _Recent(np.frombuffer(saved.recent, "<u8"))
        self._files = dict.fromkeys(saved.files)
        self._ended: list[str] = []
        self._failed: set[Path] = set()
        self._stretches = count(1)
        self._named_before, self._named = saved.named, dict(saved.named)

    def with_rotated(self, paths: Sequence[Path]) -> list[Path]:
        """Put before each log what rotation has moved out of it since the last run."""
        logs: list[Path] = []
        given = {path.absolute() for path in paths}
        for path in paths:
            if _is_file(path):
                name = ascii(str(path.absolute()))
                self._named.pop(name, None)
                self._named[name] = path.stat().st_mtime_ns
                if (since := self._named_before.get(name)) is not None:
                    logs += (copy for copy in rotated_since(path, since) if copy not in given)
            logs.append(path)
        return logs

    def waits_for(self, path: Path) -> bool:
        """Whether to leave this file's last line, if that has no end."""
        return self.patient and _is_growing(path)

    def has_read(self, path: Path) -> bool:
        mark = _file_mark(path)
        if mark is None or mark not in self._files:
            return False
        self._files[mark] = self._files.pop(mark)
        self.unchanged_files += 1
        return True

    def failed(self, path: Path) -> None:
        """The file broke off, so the next run must look at it again."""
        self._failed.add(path)

    def unread(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """One log's records, less the known blocks. What lies between two of those is a stretch."""
        stretch = next(self._stretches)
        held: pl.DataFrame | None = None
        while True:
            batch = next(batches, None)
            if batch is not None and not kind_of_batch(batch).has_hosts:
                yield batch  # rows with no time or address cannot be told apart
                continue
            if batch is not None:
                batch = batch.with_columns(pl.Series(KEY, _record_keys(batch)))
                held = batch if held is None else pl.concat([held, batch])
            if held is None:
                return
            done = 0
            for start, end, known in self._spans(held[KEY].to_numpy(), ended=batch is None):
                if known:
                    self.read_before += end - start
                    stretch = next(self._stretches)
                else:
                    yield held[start:end].with_columns(pl.lit(stretch, pl.Int64).alias(STRETCH))
                done = end
            held = held[done:]
            if batch is None:
                break

    def unread_together(self, batch: pl.DataFrame, logs: Iterable[slice]) -> pl.DataFrame:
        """Leave out the known blocks, as `unread` does, of whole logs that lie in one batch."""
        keys, stretches = _record_keys(batch), np.zeros(len(batch), np.int64)
        for log in logs:
            for start, end, known in self._spans(keys[log], ended=True):
                stretches[log][start:end] = 0 if known else next(self._stretches)
        self.read_before += int(np.sum(stretches == 0))
        return batch.with_columns(**{KEY: keys, STRETCH: stretches}).filter(stretches > 0)

    def read_through(self, paths: Sequence[Path], parts: Iterator[Part]) -> Iterator[Part]:
        """Once these parts have run out, the files count as read."""
        marks = {path: _file_mark(path) for path in paths}
        yield from parts
        for path, mark in marks.items():
            if mark and path not in self._failed and mark == _file_mark(path):
                self._ended.append(mark)

    def take(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Mark these records as read, and return those that were not already."""
        if KEY not in batch:
            return batch
        keys, stretches, times = (batch[n].fill_null(0).to_numpy() for n in (KEY, STRETCH, "ts"))
        known = np.zeros(len(batch), bool)
        marked = np.flatnonzero(stretches)  # rows of lookups have none
        known[marked] = self._recent.add(stretches[marked], keys[marked])
        # A row dated in the future would keep its block for ever, or put all others out of memory.
        past = np.where(times <= time.time() + FUTURE, times, -np.inf)
        marked = marked[np.argsort(stretches[marked], kind="stable")]
        for own in np.split(marked, np.flatnonzero(np.diff(stretches[marked], prepend=0)))[1:]:
            self._extend(int(stretches[own[0]]), keys[own], past[own])
        self.read_before += int(known.sum())
        if self._forgotten_until is not None:
            old = ~known & (times <= self._forgotten_until)
            self.too_old += int(old.sum())
            known |= old
        return batch.drop(KEY, STRETCH).filter(~known)

    def saved(self, *, all_taken: bool) -> SavedBookmarks:
        """`all_taken` says that whatever `unread` gave has been taken."""
        listed = [block for alike in self._blocks.values() for block in alike]
        blocks = pl.DataFrame(listed, _BLOCKS, orient="row").sort("latest")
        forgotten = blocks["latest"][:-MAX_BLOCKS].to_list()
        if self._forgotten_until is not None:
            forgotten.append(self._forgotten_until)
        files = [*self._files, *(self._ended if all_taken else ())]
        named = self._named if all_taken else self._named | self._named_before
        return SavedBookmarks(
            blocks.tail(MAX_BLOCKS),
            self._recent.latest().astype("<u8").tobytes(),
            files[-MAX_FILES:],
            max(forgotten, default=None),
            dict([*named.items()][-MAX_NAMED:]),
        )

    def _spans(self, keys: Keys, *, ended: bool) -> Iterator[tuple[int, int, bool]]:
        """Cut into known and unknown spans, up to a block that only later records can confirm."""
        done, end = 0, len(keys)
        for start in [place for place, key in enumerate(keys.tolist()) if key in self._blocks]:
            if start < done:
                continue
            blocks = self._blocks[int(keys[start])]
            if not ended and any(start + block.records > len(keys) for block in blocks):
                end = start
                break
            fitting = (b for b in blocks if _checksum(keys[start:][: b.records]) == b.checksum)
            if records := max((block.records for block in fitting), default=0):
                if start > done:
                    yield done, start, False
                done = start + records
                yield start, done, True
        if end > done:
            yield done, end, False

    def _extend(self, stretch: int, keys: Keys, times: Floats) -> None:
        while len(keys):
            block = self._last_block.get(stretch)
            if block and block.records < BLOCK_RECORDS:
                self._blocks[block.first].remove(block)
            else:
                block = Block(int(keys[0]), 0, 0, -np.inf)
            room = BLOCK_RECORDS - block.records
            block = self._last_block[stretch] = Block(
                block.first,
                block.records + len(keys[:room]),
                (block.checksum + _checksum(keys[:room])) % _WRAP,
                max(block.latest, float(times[:room].max())),
            )
            self._blocks.setdefault(block.first, []).append(block)
            keys, times = keys[room:], times[room:]


class _Recent:
    """The keys of the latest records. A row that one log holds twice is no repeat of itself."""

    def __init__(self, earlier: Keys) -> None:
        self._earlier = earlier
        self._earlier_sorted = np.sort(earlier), np.zeros(len(earlier), np.int64)
        self._parts: deque[Keys] = deque()  # this run's keys
        self._sorted: deque[tuple[Keys, Integers]] = deque()  # sorted keys, with their stretches
        self._stretches: deque[set[int]] = deque()  # each part's stretches

    def add(self, stretches: Integers, keys: Keys) -> Flags:
        """Returns which of them an earlier run or another stretch has had."""
        order = np.argsort(keys, kind="stable")
        ordered, own, known = keys[order], stretches[order], np.zeros(len(keys), bool)
        self._parts.append(keys)
        self._sorted.append((ordered, own))
        self._stretches.append(set(np.unique(own).tolist()))
        latest = self._stretches[-1]
        others = compress(self._sorted, (len(each | latest) > 1 for each in self._stretches))
        for part, theirs in (self._earlier_sorted, *others):
            if len(part):
                first = np.searchsorted(part, ordered).clip(max=len(part) - 1)
                known[order] |= (part[first] == ordered) & (theirs[first] != own)
        while sum(map(len, self._parts)) - len(self._parts[0]) >= RECENT_RECORDS:
            for parts in (self._parts, self._sorted, self._stretches):
                parts.popleft()
        return known

    def latest(self) -> Keys:
        return np.concatenate([self._earlier, *self._parts])[-RECENT_RECORDS:]


def _is_growing(path: Path) -> bool:
    """Whether a sensor may be in the middle of this file's last line."""
    return _is_file(path) and abs(time.time() - path.stat().st_mtime) < SETTLED


def _is_file(path: Path) -> bool:
    return str(path) != "-" and path.is_file()


def _file_mark(path: Path) -> str | None:
    """A hash that identifies a file even after a rename. A pipe or a growing file has none."""
    if not _is_file(path) or _is_growing(path) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        status, head = path.stat(), file.read(SAMPLED_BYTES)
        file.seek(max(status.st_size - SAMPLED_BYTES, 0))
        facts = b"%d %d " % (status.st_size, status.st_mtime_ns) + head + file.read(SAMPLED_BYTES)
    return hashlib.blake2b(facts, digest_size=8).hexdigest()


def _record_keys(flows: pl.DataFrame) -> Keys:
    """Hash each record by what the sensor wrote, since its names may come from later logs."""
    times = (flows[name].fill_null(-1).to_numpy().view(np.uint64) for name in ("ts", "duration"))
    numbers = ("src_port", "dst_port", "src_bytes", "dst_bytes", "src_packets", "dst_packets")
    return mix(
        *(text_keys(flows[name]) for name in ("src_ip", "dst_ip", "proto", "id")),
        *times,
        *(flows[name].fill_null(-1).to_numpy() for name in numbers),
    )


def _checksum(keys: Keys) -> int:
    return int(keys.sum(dtype=np.uint64))
