"""The logs of one run: their flows in order, and beside those the sightings of names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import folders
from pipeline.records.bookmarks import Bookmarks
from pipeline.records.convert import ParseResult
from pipeline.records.folders import Log
from pipeline.records.formats import Recogniser
from pipeline.records.lines import FILE_PLACES
from pipeline.records.order import Batches, merged, sorted_on_disk
from pipeline.records.parsing import CUT_SHORT, origin_of, parse_file
from pipeline.records.schema import count_lookups
from pipeline.records.small_files import (
    each_in_order,
    interleaved,
    parse_together,
    small_text,
    spans,
)
from pipeline.records.tally import Tally

MIN_BATCH = 8192  # records, unless the input is live


class LogReader:
    """`newly_read` is told a log of names and its count so far, and says how many are new."""

    def __init__(
        self,
        tally: Tally,
        recognise: Recogniser,
        sensor: str | None,
        on_bytes: Callable[[int], object] | None,
        bookmarks: Bookmarks | None,
        newly_read: Callable[[str, int], int],
    ) -> None:
        self._tally, self._recognise, self._bookmarks = tally, recognise, bookmarks
        self._sensor, self._on_bytes, self._newly_read = sensor, on_bytes, newly_read
        self._several = False
        self._opened = 0
        self._name_logs: dict[Path, Log] = {}
        self._on_sightings: Callable[[pl.DataFrame], None] = lambda _: None
        self.known_sightings = 0  # that an earlier run took
        self.may_be_empty = False  # an input has no rows, or is a pipe
        self.refusal: str | None = None  # the first file of a known kind that cannot be read

    def flows(
        self, paths: list[Path], on_sightings: Callable[[pl.DataFrame], None], *, live: bool
    ) -> Batches:
        """The flows of these paths. Sightings that stand among them go to `on_sightings`."""
        self._several = len(paths) > 1 or any(map(Path.is_dir, paths))
        self._on_sightings = on_sightings
        parts: list[Batches] = []
        for are_folders, alike in groupby(paths, Path.is_dir):
            if are_folders:
                files = (f for folder in alike for f in folders.files_in(folder, self._tally.fail))
                parts.append(_merged(self._logs(files, in_folder=True), self._read_flows))
            else:
                logs = self._logs(alike, in_folder=False)
                parts += (self._read_flows(some, by_time=False) for some in folders.bundled(logs))
        return chain(*parts) if live else _joined(chain(*parts))

    def sightings(self) -> Batches:
        """The sightings in the logs of names. Call `flows` first, since that finds those logs."""
        yield from _joined(_merged(list(self._name_logs.values()), self._read_names))

    def _logs(self, paths: Iterable[Path], *, in_folder: bool) -> list[Log]:
        """The logs to read for their flows. Logs of names are put aside for `sightings`."""
        paths = [path for path in paths if not (self._bookmarks and self._bookmarks.has_read(path))]
        files = [path for path in paths if in_folder or (str(path) != "-" and path.is_file())]
        surveyed = {
            log.path: log for log in folders.survey(files, self._recognise, self._waits_for)
        }
        logs = []
        for log in (surveyed.get(path) or Log(path, may_hold_flows=True) for path in paths):
            self.refusal = self.refusal or log.refusal
            self.may_be_empty |= log.empty or log.path not in surveyed
            if log.has_names:
                self._name_logs[log.path] = log
            if log.may_hold_flows or not (in_folder or log.has_names):
                logs.append(log)
            elif not log.has_names:
                self._tally.skipped_files += 1
                if self._on_bytes:
                    self._on_bytes(log.path.stat().st_size)
        return logs

    def _waits_for(self, path: Path) -> bool:
        return self._bookmarks is not None and self._bookmarks.waits_for(path)

    def _parse(self, logs: list[Log], *, counted: bool = True) -> Iterator[ParseResult]:
        """Small logs come as one result. A file that breaks off does not end the run."""
        on_bytes = self._on_bytes if counted else None
        texts = {}
        for number, log in enumerate(logs):
            growing = self._waits_for(log.path)
            if log.small_size and (text := small_text(log.path, growing, on_bytes)):
                texts[number] = text
                continue
            try:
                for out in parse_file(log.path, self._recognise, on_bytes, growing=growing):
                    yield out.moved(number * FILE_PLACES) if number else out
            except RarepathError as error:
                if counted:
                    self._fail(log.path, str(error))
        if texts:
            yield parse_together(texts, self._recognise)

    def _fail(self, path: Path, reason: str) -> None:
        if self._bookmarks:
            self._bookmarks.failed(path)
        self._tally.fail(reason)

    def _read_flows(self, logs: list[Log], by_time: bool = True) -> Batches:
        batches, marks = self._flows_in(logs), self._bookmarks
        if logs[0].small_size:
            whole = _whole(batches)
            if marks:
                whole = (marks.unread_together(b, (span for _, span in spans(b))) for b in whole)
            batches = map(_with_own_lines, map(interleaved, whole) if by_time else whole)
        else:
            batches = sorted_on_disk(batches) if logs[0].disordered else batches
            batches = marks.unread(batches) if marks else batches
        return marks.read_through([log.path for log in logs], batches) if marks else batches

    def _flows_in(self, logs: list[Log]) -> Batches:
        number = self._opened = self._opened + 1
        taken: dict[int, tuple[str, int]] = {}
        for out in self._parse(logs):
            batch = out.batch(self._sensor)
            self._count(logs, out)
            if not logs[0].has_names and (sightings := self._new_sightings(out, taken)) is not None:
                self._on_sightings(_with_own_lines(sightings))
            if batch is not None:
                self._sensor = batch["sensor"][0]
                if "src_ip" not in batch and self._several:
                    # These rows name no host, so each file is a sequence of its own.
                    batch = batch.with_columns(entity=pl.lit(f"file {number}"))
                self._tally.overlap.add(batch, out.observers)
                lookups = count_lookups(batch)
                self._tally.read += batch.height - lookups
                self._tally.names += lookups
                yield batch

    def _read_names(self, logs: list[Log]) -> Batches:
        batches = self._names_in(logs)
        if logs[0].small_size:
            batches = map(_with_own_lines, map(interleaved, _whole(batches)))
        elif logs[0].disordered:
            batches = sorted_on_disk(batches)
        if self._bookmarks and not logs[0].may_hold_flows:
            return self._bookmarks.read_through([log.path for log in logs], batches)
        return batches

    def _names_in(self, logs: list[Log]) -> Batches:
        """A log that may hold flows further down is also read for those, and counted then."""
        counted = not logs[0].may_hold_flows
        taken: dict[int, tuple[str, int]] = {}
        for out in self._parse(logs, counted=counted):
            if counted:
                out.skipped += Counter({"flows in logs of names": sum(map(len, out.frames))})
                self._count(logs, out)
            if (sightings := self._new_sightings(out, taken)) is not None:
                yield sightings

    def _new_sightings(
        self, out: ParseResult, taken: dict[int, tuple[str, int]]
    ) -> pl.DataFrame | None:
        """A rolling run leaves out those that an earlier run took from their log.

        `taken` has each log's first sighting, by which it is known, and its count so far.
        """
        sightings = out.sighted()
        if sightings is None or not self._bookmarks:
            return sightings
        keys, kept = sightings[["ts", "src_ip", "id", "server_name"]], np.ones(len(sightings), bool)
        for number, span in spans(sightings):
            log, count = taken.get(number) or (str(keys.row(span.start)), 0)
            taken[number] = log, count + span.stop - span.start
            kept[span.start : span.stop - self._newly_read(*taken[number])] = False
        self.known_sightings += int(np.sum(~kept))
        return sightings.filter(kept) if kept.any() else None

    def _count(self, logs: list[Log], out: ParseResult) -> None:
        self._tally.names += sum(map(len, out.sightings))
        self._tally.skip(out.skipped)
        for place, reason in sorted(out.rejections):
            number, line = divmod(place, FILE_PLACES)
            path = logs[number].path
            self._tally.reject(origin_of(path), line, reason)
            # Damage can look like this, but so does a log that rotation is still compressing.
            if reason == CUT_SHORT and self._tally.on_failure and not self._waits_for(path):
                self._fail(path, f"{origin_of(path)}: {reason}")


def _merged(logs: list[Log], read: Callable[[list[Log]], Batches]) -> Batches:
    """Small logs are bundled across the large ones, which then need not part them."""
    logs = sorted(logs, key=lambda log: (not log.small_size, log.start))
    bundles = sorted(folders.bundled(logs), key=lambda some: some[0].start)
    return merged((some[0].start, read(some)) for some in bundles)


def _whole(batches: Batches) -> Batches:
    """All the records of a bundle of small logs as one batch, with each log in order."""
    if parts := list(batches):
        yield each_in_order(pl.concat(parts))


def _with_own_lines(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("line") % FILE_PLACES)


def _joined(batches: Batches) -> Batches:
    """Join small batches, since every later stage has a fixed cost for each."""
    held: list[pl.DataFrame] = []
    for batch in batches:
        held += [batch] if len(batch) else []
        if sum(map(len, held)) >= MIN_BATCH:
            yield pl.concat(held, rechunk=True)
            held = []
    if held:
        yield pl.concat(held, rechunk=True)
