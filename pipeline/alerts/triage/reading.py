"""Reading the revisions of alerts back from a file of JSON lines."""

import io
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pipeline.alerts.published import Revision
from pipeline.errors import RarepathError
from pipeline.records import limits
from pipeline.records.parsing import open_input, origin_of
from pipeline.records.stream import read_text
from pipeline.words import counted, visible


def read_revisions(path: Path) -> Iterator[Revision]:
    """Read JSON lines, which may be compressed. A line that is no alert is counted and reported."""
    origin, found, others, first_other = origin_of(path), False, 0, 0
    with open_input(path) as file:
        for number, line in enumerate(_lines(file, origin), 1):
            try:
                if line.strip():
                    yield Revision.parse(line.lstrip("\ufeff").encode())
                    found = True
            except ValueError:
                others, first_other = others + 1, first_other or number
    if others and not found:
        raise RarepathError(f"{origin} holds no alerts, one whole JSON document to a line")
    if others and path.suffix.lower() not in (".html", ".htm"):  # a report holds its leads
        passed = f"passed over {counted(others, 'line')} with no alert, from line {first_other:,}"
        print(visible(f"warning: {origin}: {passed}"), file=sys.stderr)


def _lines(file: io.FileIO, origin: str) -> Iterator[str]:
    held = ""
    try:
        for piece in chain(read_text(file, origin, None), ["\n"]):
            *whole, held = (held + piece).split("\n")
            # A line that is cut here fails to parse, and is counted.
            held = held[: limits.LINE_LENGTH]
            yield from whole
    except EOFError:
        raise RarepathError(f"{origin}: the compressed data ends early") from None
