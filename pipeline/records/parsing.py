"""What one file holds, a stretch at a time."""

import io
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import documents, limits
from pipeline.records.convert import ParseResult
from pipeline.records.formats import Recogniser
from pipeline.records.formats.zeek import OPEN_LOGS
from pipeline.records.frames import read_frame
from pipeline.records.headers import Headers
from pipeline.records.lines import as_lines, filled, read_lines
from pipeline.records.objects import Objects
from pipeline.records.stream import PARQUET, read_text
from pipeline.records.times import Clock

BATCH_LINES = 50_000
STANDARD_INPUT = "-"
HEADER_LINES = 12  # a file's header and its first row are expected among so many lines
SAMPLED_RECORDS = 400  # of each stretch, at least

_TOP_LINES = re.compile(f"(?:.*\n){{1,{HEADER_LINES}}}")
_JOINED_SAMPLES = 1 << 20  # characters
_ROW_BYTES = 128  # about what a record takes as text
UNFINISHED = "unfinished last line, left for the next run"
CUT_SHORT = "the compressed data ends early; the rest of the file is missing"


def origin_of(path: Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def parse_file(
    path: Path,
    recognise: Recogniser,
    on_bytes: Callable[[int], object] | None = None,
    size: int | None = None,
    *,
    growing: bool = False,
    sampled: bool = False,
) -> Iterator[ParseResult]:
    """Yield what each stretch of about `size` bytes holds. Places are lines, or Parquet's rows.

    In a file that is `growing`, a last line with no end is skipped. If it is `sampled`, only
    evenly spaced records are parsed.
    """
    with open_input(path) as file:
        if _is_parquet(file):
            results = _of_parquet(path, recognise, on_bytes, size, sampled)
        else:
            pieces = read_text(file, origin_of(path), on_bytes, size)
            results = _of_text(pieces, recognise, growing, sampled)
        for out in results:
            if re.search(OPEN_LOGS, path.name):  # in JSON, nothing else may tell
                out.frames = [_opened(frame) for frame in out.frames]
            yield out


def open_input(path: Path) -> io.FileIO:
    try:
        if str(path) == STANDARD_INPUT:
            return io.FileIO(sys.stdin.fileno(), closefd=False)
        return io.FileIO(path)
    except OSError as error:
        raise RarepathError(f"cannot read {path}: {error.strerror}") from None


def _opened(frame: pl.DataFrame) -> pl.DataFrame:
    """Whatever its file is called, a connection that was closed is not open."""
    closed = (pl.col("proto") == "tcp") & pl.col("conn_state").is_in(["SF", "REJ", "RSTO", "RSTR"])
    return frame.with_columns(open=~closed.fill_null(False)) if "open" in frame else frame


def _is_parquet(file: io.FileIO) -> bool:
    if not file.closefd or not file.seekable():
        return False
    start = file.read(len(PARQUET))
    file.seek(0)
    return start == PARQUET


def _of_parquet(
    path: Path,
    recognise: Recogniser,
    on_bytes: Callable[[int], object] | None,
    size: int | None,
    sampled: bool,
) -> Iterator[ParseResult]:
    clock = Clock()
    try:
        table = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        rows = table.select(pl.len()).collect().item()
        step = size // _ROW_BYTES if size else BATCH_LINES
        for offset in range(0, rows, step):
            frame = table.slice(offset, step).collect()
            out = ParseResult(clock=clock)
            read_frame(frame.gather_every(_step(len(frame), sampled)), offset + 1, recognise, out)
            if on_bytes:
                on_bytes(path.stat().st_size * frame.height // rows)
            yield out
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise RarepathError(f"{path}: the Parquet data is damaged ({reason})") from None


def sampled_lines(text: str, count: int) -> str:
    """About so many evenly spaced whole lines of a text, and those that may be headers."""
    top = _TOP_LINES.match(text)
    begin = top.end() - 1 if top else -1
    # Each line is given by the place of the line end before it.
    ends = {text.find("\n", at) for at in range(max(begin, 0), len(text), len(text) // count + 1)}
    if text.find("#", begin + 1) >= 0:
        ends.update(header.start() for header in re.finditer("\n#fields", text))
    lines = (text[end + 1 : text.find("\n", end + 1) + 1] for end in sorted(ends) if end >= begin)
    return text[: begin + 1] + "".join(lines)


def _step(records: int, sampled: bool) -> int:
    return max(records // SAMPLED_RECORDS, 1) if sampled else 1


def _of_text(
    pieces: Iterator[str], recognise: Recogniser, growing: bool, sampled: bool
) -> Iterator[ParseResult]:
    head = ""
    try:
        for piece in pieces:
            head += piece
            if head.strip() not in ("", "[", "{") or len(head) > limits.LINE_LENGTH:
                break
    except EOFError:
        yield ParseResult(rejections=[(1, CUT_SHORT)])
        return
    if documents.START.match(head):
        yield from _of_documents(chain([head], pieces), recognise, sampled)
    elif sampled:
        clock = Clock()
        yield from _of_lines(_samples(head, pieces, clock), recognise, clock, growing=False)
    else:
        yield from _of_lines(chain([head], pieces), recognise, Clock(), growing)


def _samples(head: str, later: Iterator[str], clock: Clock) -> Iterator[str]:
    """Lines from each piece. Those of many pieces are joined, since a parse has a fixed cost."""
    yield sampled_lines(head, SAMPLED_RECORDS)
    held = ""
    try:
        for piece in later:
            held += sampled_lines(piece.partition("\n")[2], SAMPLED_RECORDS)
            # A clock gives up on a whole day of one parse if a few of its times do not fit.
            if len(held) > _JOINED_SAMPLES or clock.has_settled:
                yield held
                held = ""
    except (EOFError, RarepathError):
        yield held
        raise
    yield held


def _of_lines(
    pieces: Iterator[str], recognise: Recogniser, clock: Clock, growing: bool
) -> Iterator[ParseResult]:
    headers, number, held = Headers(recognise), 1, ""
    try:
        for piece in chain(pieces, [None]):
            if piece is None and growing and held.strip() and not held.rstrip().endswith("}"):
                yield ParseResult(skipped=Counter([UNFINISHED]))
                return
            piece = "\n" if piece is None else piece
            if not held and (not piece or (piece.endswith("\n") and piece.isspace())):
                number += piece.count("\n")
                continue
            # The blank line in front keeps Polars from taking the text for compressed data.
            text = f"\n{held}{piece}"
            held = text[text.rindex("\n") + 1 :][: limits.LINE_LENGTH + 1]  # enough to be rejected
            texts = pl.read_lines(text.encode()).to_series()[1 : -1 if held else None]
            places = np.arange(number, number := number + len(texts))
            for lines in filled(as_lines(places, texts)).iter_slices(BATCH_LINES):
                out = ParseResult(clock=clock)
                objects = Objects(recognise, out)
                read_lines(lines, headers, objects, out)
                objects.finish()
                yield out
    except EOFError:
        yield ParseResult(rejections=[(number, CUT_SHORT)])


def _of_documents(
    pieces: Iterator[str], recognise: Recogniser, sampled: bool
) -> Iterator[ParseResult]:
    cutter, clock = documents.Documents(), Clock()
    try:
        for piece in pieces:
            found = cutter.feed(piece)
            while some := list(islice(found, BATCH_LINES)):
                yield _read_documents(some[:: _step(len(some), sampled)], recognise, clock)
        yield _read_documents(list(cutter.close()), recognise, clock)
    except EOFError:
        yield ParseResult(rejections=[(cutter.line, CUT_SHORT)])


def _read_documents(
    found: list[documents.Document], recognise: Recogniser, clock: Clock
) -> ParseResult:
    out = ParseResult(clock=clock)
    objects = Objects(recognise, out)
    out.reject((line for line, text in found if not text), limits.TOO_LONG)
    places = np.array([line for line, text in found if text], np.int64)
    objects.decode(places, pl.Series([text for _, text in found if text], dtype=pl.String))
    objects.finish()
    return out
