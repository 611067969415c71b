"""A grouper's state as bytes: JSON documents, one a line, each compressed by itself.

A silent alert is kept in memory as it is stored. So a dump of thousands only joins them, and they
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
from pipeline.alerts.state import AlertState
from pipeline.errors import RarepathError

FORMAT = 3

Memories = dict[str, list[tuple[int, Any]]]


@dataclass
class Stored:
    runs: list[AlertState] = field(default_factory=list)  # the alerts, under their stored name
    forgotten: list[str] = field(default_factory=list)
    memories: Memories = field(default_factory=dict)


_STORED = TypeAdapter(Stored)


class PackedState:
    """A silent alert in a tenth of the memory, with the fields that say when it next needs work."""

    def __init__(self, state: AlertState) -> None:
        self.id, self.linking_hosts = state.id, state.linking_hosts
        self.start, self.last_clock, self.closes = state.start, state.last_clock, state.closes
        self.heard, self.told, self.news = state.heard, state.told, state.news
        self.revisions, self.updates = state.revisions, state.updates
        self.told_clock = state.told_clock
        self.closed, self.reopened = state.closed, state.reopened
        self.packed = _line(runs=[state])

    def unpacked(self) -> AlertState:
        return _STORED.validate_python(_decoded(gzip.decompress(self.packed))).runs[0]


def pack(
    states: Iterable[AlertState | PackedState], forgotten: list[str], memories: Memories
) -> bytes:
    lines = (
        each.packed if isinstance(each, PackedState) else _line(runs=[each]) for each in states
    )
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
