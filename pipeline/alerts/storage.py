"""A grouper's state as bytes: JSON documents, one a line, each compressed by itself.

A silent run is kept in memory as it is stored. So a dump of thousands only joins them, and they
are read back one at a time.
"""

import gzip
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
from pydantic import TypeAdapter

from pipeline.alerts.migrations import migrated
from pipeline.alerts.run import Run
from pipeline.errors import RarepathError

FORMAT = 3

Memories = dict[str, list[tuple[int, Any]]]


@dataclass
class Stored:
    runs: list[Run] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    memories: Memories = field(default_factory=dict)


_STORED = TypeAdapter(Stored)


class PackedRun:
    """A silent run in a tenth of the memory, with the fields that say when it next needs work."""

    def __init__(self, run: Run) -> None:
        self.id, self.linking = run.id, run.linking
        self.start, self.last_clock, self.closes = run.start, run.last_clock, run.closes
        self.heard, self.told, self.news = run.heard, run.told, run.news
        self.revisions, self.updates, self.told_clock = run.revisions, run.updates, run.told_clock
        self.closed, self.reopened = run.closed, run.reopened
        self.packed = _line(runs=[run])

    def unpacked(self) -> Run:
        return _STORED.validate_python(_decoded(gzip.decompress(self.packed))).runs[0]


def pack(runs: Iterable[Run | PackedRun], forgotten: list[str], memories: Memories) -> bytes:
    lines = (run.packed if isinstance(run, PackedRun) else _line(runs=[run]) for run in runs)
    return b"".join([*lines, _line(forgotten=forgotten, memories=memories)])


def unpack(packed: bytes) -> Iterator[Stored]:
    """The documents of a dump or of changes. Format 1 has a single one, not compressed."""
    with io.BytesIO(packed) if packed.startswith(b"{") else gzip.open(io.BytesIO(packed)) as lines:
        yield from map(_STORED.validate_python, migrated(map(_decoded, lines)))


def _line(**content: Any) -> bytes:
    text = orjson.dumps({"format": FORMAT, **content}, default=tuple)
    return gzip.compress(text + b"\n", compresslevel=1, mtime=0)


def _decoded(text: bytes) -> dict[str, Any]:
    content: dict[str, Any] = orjson.loads(text)
    if content["format"] > FORMAT:
        raise RarepathError(
            f"the open alerts are stored in format {content['format']}, and this rarepath "
            f"reads up to {FORMAT}; upgrade rarepath"
        )
    return content
