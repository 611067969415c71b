"""Batches of records from files, folders and standard input."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records.bookmarks import Bookmarks
from pipeline.records.envelopes import UNKNOWN
from pipeline.records.formats import Recogniser
from pipeline.records.frames import from_frame
from pipeline.records.logs import LogReader
from pipeline.records.parsing import UNFINISHED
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

    Files are read in the order given, and the logs in folders in order of time. A file that is
    badly out of order is sorted. One that breaks off is an error once the others have been read.
    `columns` has the user's own name for fields of the native record. `on_bytes` is told the size
    of each piece taken from a file, before any decompression. With `bookmarks`, give each batch to
    their `take`. Logs of names are read beside the others, and name the flows. `names` remembers
    what they said.
    """
    # That package is built on this one, so it cannot be imported with it.
    from pipeline.identity.names import Names
    from pipeline.identity.names.feed import NameFeed

    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    tally, names, recognise = tally or Tally(), names or Names(), Recogniser(format, columns)
    logs = LogReader(tally, recognise, sensor, on_bytes, bookmarks, names.progress.newly_read)
    feed = NameFeed(names, sensor, logs.sightings())
    live = is_live(given)
    read_before, found = tally.read, False
    flows = logs.flows(given, feed.add, live=live)
    for batch in feed.named(flows, live=live, rolling=bookmarks is not None):
        found = True
        yield batch
    found |= tally.read > read_before
    if bookmarks and not found:
        # A rolling run may find nothing new, or a log in which nothing has been written yet.
        unusable = tally.rejected or tally.failures or tally.skipped_kinds.keys() - {UNFINISHED}
        if bookmarks.patient and logs.may_be_empty and not unusable:
            bookmarks.found_empty = True
            return
        found = bool(bookmarks.unchanged_files or logs.known_sightings)
    if tally.failures and not (found and tally.on_failure):
        raise RarepathError(tally.failures[0])
    recognise.check_columns()
    if not found:
        raise RarepathError(f"no usable record: {_why_none(tally, sensor, logs.refusal)}")


def is_live(paths: Iterable[Path]) -> bool:
    """Whether one of them is a pipe, which may have to be waited for and may never end."""
    return not all(path.is_file() or path.is_dir() for path in paths)


def as_batch(
    records: Records, *, format: str | None = None, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """One batch from a pandas, Polars or Arrow frame, or from paths. A bad record is an error."""
    return pl.concat(as_batches(records, format=format, columns=columns))


def as_batches(
    records: Records,
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    names: "Names | None" = None,
) -> Iterator[pl.DataFrame]:
    """Yield batches from paths, a frame or an iterator of frames. A bad record is an error."""
    if not isinstance(records, str | Path | list | tuple):
        for frame in records if isinstance(records, Iterator) else [records]:
            yield from_frame(frame, format=format, columns=columns)
        return
    if not isinstance(records, str | Path) and not all(isinstance(p, str | Path) for p in records):
        raise RarepathError("records must be one frame, or paths")
    tally = Tally()
    yield from read_files(records, tally, format=format, columns=columns, names=names)
    if tally.rejected:
        raise RarepathError(
            f"{tally.first_rejection}; read_files would pass over {tally.rejected:,} such records"
        )


def _why_none(tally: Tally, sensor: str | None, refusal: str | None) -> str:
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
        causes.append(refusal or f"skipped {tally.skipped_files:,} files that hold no connections")
    if tally.rejected:
        causes.append(f"{tally.rejected:,} rejected, first {tally.first_rejection}")
    if (tally.skipped_files and not refusal) or (tally.first_rejection or "").endswith(UNKNOWN):
        causes.append("for a table or JSON of your own, name its fields with --columns")
    return "; ".join(causes) or "the input is empty"
