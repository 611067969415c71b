"""Small logs, parsed many at a time, since each parse has a fixed cost of milliseconds.

A record's place is the number of its file times FILE_PLACES, plus its line.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import documents
from pipeline.records.convert import ParseResult
from pipeline.records.formats import Recogniser
from pipeline.records.formats.zeek import OPEN_LOGS
from pipeline.records.headers import NEXT_FILE, Headers
from pipeline.records.lines import FILE_PLACES, as_lines, filled, read_lines
from pipeline.records.objects import Objects
from pipeline.records.order import in_time_order, is_disordered, times_of
from pipeline.records.parsing import open_input
from pipeline.records.stream import read_text
from pipeline.records.times import latest_so_far

SMALL_BYTES = 1 << 20  # of text


def small_text(
    path: Path, growing: bool, on_bytes: Callable[[int], object] | None = None
) -> str | None:
    """The whole lines of a small, sound file. Any other file is parsed on its own."""
    text = ""
    try:
        if re.search(OPEN_LOGS, path.name) or (size := path.stat().st_size) > SMALL_BYTES:
            return None
        with open_input(path) as file:
            for piece in read_text(file, str(path), None, SMALL_BYTES + 1):
                if len(text := text + piece) > SMALL_BYTES:
                    return None
    except (RarepathError, EOFError, OSError):
        return None
    if documents.START.match(text) or (growing and not text.endswith("\n")):
        return None
    if on_bytes:
        on_bytes(size)
    return text if text.endswith("\n") else f"{text}\n"


def parse_together(texts: Mapping[int, str], recognise: Recogniser) -> ParseResult:
    """Parse the texts of files, which are given by their numbers, as if each stood alone."""
    joined = "".join(f"{NEXT_FILE}\n{text}" for text in texts.values())
    counts = np.array([text.count("\n") + 1 for text in texts.values()])
    offsets = np.array([*texts]) * FILE_PLACES - (counts.cumsum() - counts)
    places = np.arange(counts.sum()) + offsets.repeat(counts)
    lines = as_lines(places, pl.read_lines(joined.encode()).to_series())
    out = ParseResult()
    objects = Objects(recognise, out)
    read_lines(filled(lines), Headers(recognise), objects, out)
    objects.finish()
    return out


def spans(rows: pl.DataFrame) -> Iterator[tuple[int, slice]]:
    """The number of each file that has rows, and where they lie. Each file's must be together."""
    numbers = rows["line"].to_numpy() // FILE_PLACES
    bounds = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()
    return ((int(numbers[start]), slice(start, end)) for start, end in pairwise(bounds))


def each_in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort the rows of the files that are badly out of order."""
    starts, ends = times_of(rows)
    disordered = [span for _, span in spans(rows) if is_disordered(starts[span], ends[span])]
    if not disordered:
        return rows
    ranks = in_time_order(rows.with_row_index())["index"].arg_sort().to_numpy()
    order = np.arange(len(rows))
    for span in disordered:
        order[span] = span.start + np.argsort(ranks[span])
    return rows[order]


def interleaved(rows: pl.DataFrame) -> pl.DataFrame:
    """Merge the files' rows by their ends, keeping the order within each file."""
    _, ends = times_of(rows)
    times = np.empty(len(rows))
    for _, span in spans(rows):
        times[span] = latest_so_far(ends[span], ends[span])
    return rows if (times[1:] >= times[:-1]).all() else rows[np.argsort(times, kind="stable")]
