"""Batches of records from files and standard input."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import documents, limits
from pipeline.records.convert import ParseResult
from pipeline.records.formats import check_format
from pipeline.records.headers import Headers
from pipeline.records.lines import read_lines
from pipeline.records.objects import Objects
from pipeline.records.stream import read_text

BATCH_LINES = 50_000

_KINDS_NAMED = 20  # native records may name any number of sensors
_CUT_SHORT = "the gzip data ends early; the rest of the file is missing"


@dataclass
class Tally:
    """What became of the records of a run. Headers, comments and blank lines are no records."""

    on_rejection: Callable[[str, int, str], object] | None = None  # origin, line, reason
    read: int = 0  # accepted
    rejected: int = 0
    skipped_kinds: Counter[str] = field(default_factory=Counter)
    first_rejection: str | None = None

    @property
    def skipped(self) -> int:
        return self.skipped_kinds.total()

    def reject(self, origin: str, line: int, reason: str) -> None:
        self.rejected += 1
        self.first_rejection = self.first_rejection or f"{origin}, line {line}: {reason}"
        if self.on_rejection:
            self.on_rejection(origin, line, reason)

    def skip(self, kinds: Counter[str]) -> None:
        for kind, count in kinds.items():
            listed = kind in self.skipped_kinds or len(self.skipped_kinds) < _KINDS_NAMED
            self.skipped_kinds[kind if listed else "others"] += count

    def describe_skipped(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self.skipped_kinds.most_common())

    def __str__(self) -> str:
        kinds = f" ({self.describe_skipped()})" if self.skipped else ""
        return f"{self.read:,} read, {self.skipped:,} skipped{kinds}, {self.rejected:,} rejected"


def read_files(
    paths: Sequence[str | Path],
    tally: Tally,
    *,
    format: str | None = None,
    sensor: str | None = None,
    on_bytes: Callable[[int], object] | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the records of `sensor`, or else of the first kind seen. `-` is standard input.

    `on_bytes` is told the size of each piece taken from a file, before any decompression.
    """
    check_format(format)
    wanted, read_before = sensor, tally.read
    for number, path in enumerate(paths, 1):
        origin = "standard input" if str(path) == "-" else str(path)
        with _open(path) as file:
            for out, lines in _results(read_text(file, origin, on_bytes), format):
                batch = out.batch(sensor)
                tally.skip(out.skipped)
                for place, reason in sorted(out.rejections):
                    tally.reject(origin, lines[place] if lines else place, reason)
                if batch is not None:
                    if lines:
                        batch = batch.with_columns(line=pl.Series(lines).gather(batch["line"]))
                    sensor = batch["sensor"][0]
                    if "src_ip" not in batch and len(paths) > 1:
                        # These rows name no host, so each file is a sequence of its own.
                        batch = batch.with_columns(entity=pl.lit(f"file {number}"))
                    tally.read += batch.height
                    yield batch
    if tally.read == read_before:
        raise RarepathError(f"no usable record: {_why_none(tally, wanted)}")


def _open(path: str | Path) -> io.FileIO:
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if str(path) == "-" else io.FileIO(path)
    except OSError as error:
        raise RarepathError(f"cannot read {path}: {error.strerror}") from None


def _why_none(tally: Tally, sensor: str | None) -> str:
    causes = []
    if tally.skipped:
        others = [kind for kind in tally.skipped_kinds if kind.endswith(" records")]
        if sensor and others:
            causes.append(f"these are {' and '.join(others)}, the model is for {sensor}")
        else:
            causes.append(f"skipped {tally.describe_skipped()}")
    if tally.rejected:
        causes.append(f"{tally.rejected:,} rejected, first {tally.first_rejection}")
    return "; ".join(causes) or "the input is empty"


def _results(
    pieces: Iterator[str], format: str | None
) -> Iterator[tuple[ParseResult, list[int] | None]]:
    """Yield what each stretch of text holds, with the line of each place if that is not a line."""
    head = ""
    try:
        for piece in pieces:
            head += piece
            if head.strip() not in ("", "[", "{") or len(head) > limits.LINE_LENGTH:
                break
    except EOFError:
        yield ParseResult(rejections=[(1, _CUT_SHORT)]), None
        return
    read = _of_documents if documents.START.match(head) else _of_lines
    yield from read(chain([head], pieces), format)


def _of_lines(pieces: Iterator[str], format: str | None) -> Iterator[tuple[ParseResult, None]]:
    headers, number, held = Headers(format), 1, ""
    try:
        for piece in chain(pieces, ["\n"]):
            # The blank line in front keeps Polars from taking the text for compressed data.
            text = f"\n{held}{piece}"
            held = text[text.rindex("\n") + 1 :][: limits.LINE_LENGTH + 1]  # enough to be rejected
            texts = pl.read_lines(text.encode(), name="text")[1 : -1 if held else None]
            for lines in texts.iter_slices(BATCH_LINES):
                places = pl.int_range(number, number + lines.height, eager=True)
                number += lines.height
                out = ParseResult()
                objects = Objects(format, out)
                read_lines(lines.with_columns(line=places), headers, objects, format, out)
                objects.finish()
                yield out, None
    except EOFError:
        yield ParseResult(rejections=[(number, _CUT_SHORT)]), None


def _of_documents(
    pieces: Iterator[str], format: str | None
) -> Iterator[tuple[ParseResult, list[int]]]:
    cutter = documents.Documents()
    try:
        for piece in pieces:
            found = cutter.feed(piece)
            while some := list(islice(found, BATCH_LINES)):
                yield _read_documents(some, format)
        yield _read_documents(list(cutter.close()), format)
    except EOFError:
        yield ParseResult(rejections=[(0, _CUT_SHORT)]), [cutter.line]


def _read_documents(
    found: list[documents.Document], format: str | None
) -> tuple[ParseResult, list[int]]:
    out = ParseResult()
    objects = Objects(format, out)
    texts = {place: text for place, (_, text) in enumerate(found) if text}
    out.rejections += (
        (place, limits.TOO_LONG) for place in range(len(found)) if place not in texts
    )
    objects.decode(texts, texts.values())
    objects.finish()
    return out, [line for line, _ in found]
