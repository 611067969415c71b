"""Alerts that were sent earlier: reading them back, and the last revision of each."""

import io
import sys
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import chain
from pathlib import Path

import orjson

from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import Revision
from pipeline.errors import RarepathError
from pipeline.records import limits
from pipeline.records.parsing import open_input, origin_of
from pipeline.records.stream import read_text
from pipeline.words import counted, visible


class History:
    """The last revision of each alert, whatever the order in which revisions come."""

    def __init__(self, revisions: Iterable[Revision] = ()) -> None:
        self._last: dict[str, Revision] = {}
        self.add(revisions)

    def add(self, revisions: Iterable[Revision]) -> None:
        for revision in revisions:
            if revision.version >= self._last.setdefault(revision.id, revision).version:
                self._last[revision.id] = revision

    def keep_latest(self, most: int) -> None:
        if len(self._last) > most:
            latest = nlargest(most, self._last.values(), key=lambda revision: revision.version)
            self._last = {revision.id: revision for revision in latest}

    def __iter__(self) -> Iterator[Revision]:
        """In the order in which the alerts began."""
        return iter(sorted(self._last.values(), key=lambda last: last.heading.start or ""))

    def dump(self) -> bytes:
        return b"\n".join(revision.json for revision in self)

    @classmethod
    def load(cls, dumped: bytes) -> "History":
        return cls(map(Revision.parse, dumped.splitlines()))


def find_alert(alert_id: str, revisions: Iterable[Revision]) -> Alert:
    for last in History(revision for revision in revisions if revision.id == alert_id):
        alert: Alert = orjson.loads(last.json)
        return alert
    raise RarepathError(f"found no alert {alert_id!a}")


def read_revisions(path: Path) -> Iterator[Revision]:
    """From JSON lines, which may be compressed. A line that is no alert is counted and reported."""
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
