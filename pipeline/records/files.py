"""Batches of records from files, folders and standard input."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import folders
from pipeline.records.bookmarks import Bookmarks
from pipeline.records.convert import ParseResult
from pipeline.records.envelopes import UNKNOWN
from pipeline.records.formats import Recogniser
from pipeline.records.frames import from_frame
from pipeline.records.parsing import origin_of, parse_file
from pipeline.records.schema import count_lookups
from pipeline.records.tally import Tally

if TYPE_CHECKING:
    from pipeline.identity.names import Names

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
    names: "Names | None" = None,
) -> Iterator[pl.DataFrame]:
    """Yield the records of `sensor`, or else of the first kind seen. `-` is standard input.

    Files are read in the order given, and the logs in folders in order of time. `columns` has the
    user's own name for fields of the native record. `on_bytes` is told the size of each piece
    taken from a file, before any decompression. With `bookmarks`, give each batch to their `take`.
    Logs of names are read beside the others, and name the flows. `names` remembers what they said.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    recognise = Recogniser(format, columns)
    run = _Run(tally or Tally(), recognise, sensor, on_bytes, bookmarks, names)
    read_before, found = run.tally.read, False
    for batch in run.batches(given):
        found = True
        yield batch
    run.recognise.check_columns()
    seen_before = bookmarks and (bookmarks.unchanged_files or run.known_sightings)
    if not (found or seen_before or run.tally.read > read_before):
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
        names: "Names | None",
    ) -> None:
        # That package is built on this one, so it cannot be imported with it.
        from pipeline.identity.names import Names
        from pipeline.identity.names.feed import NameFeed

        self.tally, self.recognise, self._bookmarks = tally, recognise, bookmarks
        self._sensor, self._on_bytes = sensor, on_bytes
        self._several = False
        self._opened = 0
        self.known_sightings = 0  # that an earlier run took
        self._name_logs: dict[Path, folders.Log] = {}
        self._names = names or Names()
        self._feed = NameFeed(self._names, sensor, self._sightings())

    def batches(self, paths: list[Path]) -> Iterator[pl.DataFrame]:
        self._several = len(paths) > 1 or any(map(Path.is_dir, paths))
        parts: list[Iterator[pl.DataFrame]] = []
        for are_folders, alike in groupby(paths, Path.is_dir):
            if are_folders:
                parts.append(folders.in_order(self._logs_in(list(alike)), self._read))
            else:
                unread = filter(self._is_unread, alike)
                parts += (self._read(path) for path in unread if not self._has_only_names(path))
        live = not all(path.is_file() or path.is_dir() for path in paths)
        return self._feed.named(chain.from_iterable(parts), live=live)

    def _survey(self, path: Path) -> folders.Log:
        log = folders.survey(path, self.recognise)
        if log.names_start is not None:
            self._name_logs[path] = replace(log, start=log.names_start)
        return log

    def _has_only_names(self, path: Path) -> bool:
        if not path.is_file():
            return False
        return not self._survey(path).may_hold_flows and path in self._name_logs

    def _logs_in(self, paths: list[Path]) -> list[folders.Log]:
        logs = []
        files = (path for folder in paths for path in folders.files_in(folder))
        for path in filter(self._is_unread, files):
            log = self._survey(path)
            if log.may_hold_flows:
                logs.append(log)
            elif path not in self._name_logs:
                self.tally.skipped_files += 1
                if self._on_bytes:
                    self._on_bytes(path.stat().st_size)
        return logs

    def _is_unread(self, path: Path) -> bool:
        return not (self._bookmarks and self._bookmarks.has_read(path))

    def _sightings(self) -> Iterator[pl.DataFrame]:
        yield from folders.in_order(list(self._name_logs.values()), self._read_names)

    def _read_names(self, path: Path) -> Iterator[pl.DataFrame]:
        """A log that may hold flows further down is also read for those, and counted then."""
        twice = self._name_logs[path].may_hold_flows
        growing = self._bookmarks is not None and self._bookmarks.waits_for(path)
        results = parse_file(
            path, self.recognise, None if twice else self._on_bytes, growing=growing
        )
        if self._bookmarks and not twice:
            results = self._bookmarks.read_through(path, results)
        for out, sightings in self._with_sightings(results):
            if not twice:
                out.skipped += Counter({"flows in logs of names": sum(map(len, out.frames))})
                self._count(path, out)
            if sightings is not None:
                yield sightings

    def _with_sightings(
        self, results: Iterator[ParseResult]
    ) -> Iterator[tuple[ParseResult, pl.DataFrame | None]]:
        """A rolling run leaves out those that an earlier run took from this log."""
        log, count = "", 0
        for out in results:
            sightings = out.sighted()
            if sightings is not None and self._bookmarks:
                log = log or str(sightings.select("ts", "src_ip", "id", "server_name").row(0))
                count += len(sightings)
                new = self._names.newly_read(log, count)
                self.known_sightings += len(sightings) - new
                sightings = sightings.tail(new) if new else None
            yield out, sightings

    def _count(self, path: Path, out: ParseResult) -> None:
        self.tally.names += sum(map(len, out.sightings))
        self.tally.skip(out.skipped)
        for line, reason in sorted(out.rejections):
            self.tally.reject(origin_of(path), line, reason)

    def _read(self, path: Path) -> Iterator[pl.DataFrame]:
        if self._bookmarks:
            return self._bookmarks.unread(path, self._parse(path, self._bookmarks.waits_for(path)))
        return self._parse(path, growing=False)

    def _parse(self, path: Path, growing: bool) -> Iterator[pl.DataFrame]:
        number = self._opened = self._opened + 1
        results = parse_file(path, self.recognise, self._on_bytes, growing=growing)
        beside = path in self._name_logs
        for out, sightings in (
            zip(results, repeat(None)) if beside else self._with_sightings(results)
        ):
            batch = out.batch(self._sensor)
            self._count(path, out)
            if sightings is not None:
                self._feed.add(sightings)
            if batch is not None:
                self._sensor = batch["sensor"][0]
                if "src_ip" not in batch and self._several:
                    # These rows name no host, so each file is a sequence of its own.
                    batch = batch.with_columns(entity=pl.lit(f"file {number}"))
                lookups = count_lookups(batch)
                self.tally.read += batch.height - lookups
                self.tally.names += lookups
                yield batch


def _why_none(tally: Tally, sensor: str | None) -> str:
    causes = []
    if tally.skipped:
        others = [kind for kind in tally.skipped_kinds if kind.endswith(" records")]
        if sensor and others:
            causes.append(f"these are {' and '.join(others)}, the model is for {sensor}")
        else:
            causes.append(f"skipped {tally.describe_skipped()}")
    if tally.names:
        causes.append(f"{tally.names:,} records give only names; add the log of connections")
    if tally.skipped_files:
        causes.append(f"skipped {tally.skipped_files:,} files that hold no connections")
    if tally.rejected:
        causes.append(f"{tally.rejected:,} rejected, first {tally.first_rejection}")
    if tally.skipped_files or (tally.first_rejection or "").endswith(UNKNOWN):
        causes.append("for a table or JSON of your own, name its fields with --columns")
    return "; ".join(causes) or "the input is empty"
