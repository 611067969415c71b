"""Batches of records from files, folders and standard input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import folders
from pipeline.records.bookmarks import Bookmarks, is_growing
from pipeline.records.envelopes import UNKNOWN
from pipeline.records.formats import Recogniser
from pipeline.records.frames import from_frame
from pipeline.records.parsing import origin_of, parse_file
from pipeline.records.tally import Tally

Paths = Sequence[str | Path] | str | Path
Records = Any  # a frame of pandas, Polars or Arrow, or `Paths`


def read_files(
    paths: Paths,
    tally: Tally | None = None,
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    sensor: str | None = None,
    on_bytes: Callable[[int], object] | None = None,
    bookmarks: Bookmarks | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the records of `sensor`, or else of the first kind seen. `-` is standard input.

    Files are read in the order given, and the logs in folders in order of time. `columns` has the
    user's own name for fields of the native record. `on_bytes` is told the size of each piece
    taken from a file, before any decompression. With `bookmarks`, give each batch to their `take`.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    run = _Run(tally or Tally(), Recogniser(format, columns), sensor, on_bytes, bookmarks)
    read_before = run.tally.read
    yield from run.batches(given)
    run.recognise.check_columns()
    if run.tally.read == read_before and not (bookmarks and bookmarks.unchanged_files):
        raise RarepathError(f"no usable record: {_why_none(run.tally, sensor)}")


def as_batch(
    records: Records, *, format: str | None = None, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """One batch from a pandas, Polars or Arrow frame, or from paths. A bad record is an error."""
    return pl.concat(as_batches(records, format=format, columns=columns))


def as_batches(
    records: Records, *, format: str | None = None, columns: Mapping[str, str] | None = None
) -> Iterator[pl.DataFrame]:
    """As `as_batch`, a piece at a time. An iterator of frames will do too."""
    if not isinstance(records, str | Path | list | tuple):
        for frame in records if isinstance(records, Iterator) else [records]:
            yield from_frame(frame, format=format, columns=columns)
        return
    if not isinstance(records, str | Path) and not all(isinstance(p, str | Path) for p in records):
        raise RarepathError("records must be one frame, or paths")
    tally = Tally()
    yield from read_files(records, tally, format=format, columns=columns)
    if tally.rejected:
        raise RarepathError(
            f"{tally.first_rejection}; read_files would pass over {tally.rejected:,} such records"
        )


class _Run:
    def __init__(
        self,
        tally: Tally,
        recognise: Recogniser,
        sensor: str | None,
        on_bytes: Callable[[int], object] | None,
        bookmarks: Bookmarks | None,
    ) -> None:
        self.tally, self.recognise, self._bookmarks = tally, recognise, bookmarks
        self._sensor, self._on_bytes = sensor, on_bytes
        self._several = False
        self._opened = 0

    def batches(self, paths: list[Path]) -> Iterator[pl.DataFrame]:
        self._several = len(paths) > 1 or any(map(Path.is_dir, paths))
        for are_folders, alike in groupby(paths, Path.is_dir):
            if are_folders:
                yield from folders.in_order(self._logs_in(list(alike)), self._read)
            else:
                for path in filter(self._is_unread, alike):
                    yield from self._read(path)

    def _logs_in(self, paths: list[Path]) -> list[folders.Log]:
        logs = []
        files = (path for folder in paths for path in folders.files_in(folder))
        for path in filter(self._is_unread, files):
            log = folders.survey(path, self.recognise)
            if log.may_hold_flows:
                logs.append(log)
                continue
            self.tally.skipped_files += 1
            if self._on_bytes:
                self._on_bytes(path.stat().st_size)
        return logs

    def _is_unread(self, path: Path) -> bool:
        return not (self._bookmarks and self._bookmarks.has_read(path))

    def _read(self, path: Path) -> Iterator[pl.DataFrame]:
        if self._bookmarks:
            return self._bookmarks.unread(path, self._parse(path, is_growing(path)))
        return self._parse(path, growing=False)

    def _parse(self, path: Path, growing: bool) -> Iterator[pl.DataFrame]:
        number = self._opened = self._opened + 1
        for out in parse_file(path, self.recognise, self._on_bytes, growing=growing):
            batch = out.batch(self._sensor)
            self.tally.skip(out.skipped)
            for line, reason in sorted(out.rejections):
                self.tally.reject(origin_of(path), line, reason)
            if batch is not None:
                self._sensor = batch["sensor"][0]
                if "src_ip" not in batch and self._several:
                    # These rows name no host, so each file is a sequence of its own.
                    batch = batch.with_columns(entity=pl.lit(f"file {number}"))
                self.tally.read += batch.height
                yield batch


def _why_none(tally: Tally, sensor: str | None) -> str:
    causes = []
    if tally.skipped:
        others = [kind for kind in tally.skipped_kinds if kind.endswith(" records")]
        if sensor and others:
            causes.append(f"these are {' and '.join(others)}, the model is for {sensor}")
        else:
            causes.append(f"skipped {tally.describe_skipped()}")
    if tally.skipped_files:
        causes.append(f"skipped {tally.skipped_files:,} files that hold no connections")
    if tally.rejected:
        causes.append(f"{tally.rejected:,} rejected, first {tally.first_rejection}")
    if tally.skipped_files or (tally.first_rejection or "").endswith(UNKNOWN):
        causes.append("for a table or JSON of your own, name its fields with --columns")
    return "; ".join(causes) or "the input is empty"
