"""The state of one partition of `update`, and how its journal in Redis holds it."""

import struct
from collections.abc import Iterable
from itertools import chain
from typing import Protocol

from lz4.frame import LZ4FrameCompressor, decompress

from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.tracker import Tracker
from pipeline.identity.names import Names

LOADED = struct.Struct("<q")
# Names, if there are any, come first: a version that none has, then their size.
NAMES_FOLLOW, NAMES = LOADED.pack(-1), struct.Struct("<8sI")
COMPRESSED = LOADED.pack(-2)  # in place of a version: all that follows is an LZ4 frame


class Updater(Protocol):
    """The agent, whose one tracker serves all the partitions of its worker."""

    def is_tracking(self) -> bool: ...

    def tracker(self) -> Tracker: ...


class Entities:
    """One partition's shards of the worker's tracker, and the names that their hosts use."""

    def __init__(self, updater: Updater, shards: range) -> None:
        self._updater, self._shards = updater, shards
        self.names = Names(share=len(shards) / SHARDS)
        self._loaded = 0  # the version that was last loaded when they began
        self._begun_anew = False

    def follow(self, loaded: int) -> None:
        """Start afresh with a loaded model, so that a rollback also forgets hosts' counts."""
        if loaded > self._loaded:
            self._updater.tracker().clear(self._shards)
            self._loaded, self._begun_anew = loaded, True

    def dump(self) -> bytes:
        names = _framed(b"" if self.names.is_empty() else self.names.dump())
        if not self._updater.is_tracking():
            return names
        return self._packed(names, self._updater.tracker().dump_in_parts(self._shards))

    def changes(self) -> bytes | None:
        names = _framed(self.names.changes())
        if not self._updater.is_tracking():
            return names
        changes = self._updater.tracker().changes(self._shards)
        anew, self._begun_anew = self._begun_anew, False
        if anew:
            return None
        return self._packed(names, [changes]) if changes else names

    def apply(self, data: bytes) -> None:
        names, data = _unframed(data)
        if names:
            self.names.apply(names)
        if data:
            [self._loaded] = LOADED.unpack_from(data)
            self._updater.tracker().apply(data[LOADED.size :])

    def _packed(self, names: bytes, tables: Iterable[bytes]) -> bytes:
        """A compressed entry. Halving its bytes costs less than Redis would spend on them."""
        frame, parts = LZ4FrameCompressor(), chain([names, LOADED.pack(self._loaded)], tables)
        return b"".join([COMPRESSED, frame.begin(), *map(frame.compress, parts), frame.flush()])


def _framed(names: bytes) -> bytes:
    return names and NAMES.pack(NAMES_FOLLOW, len(names)) + names


def _unframed(entry: bytes) -> tuple[bytes, bytes]:
    """The names in an entry of the journal, and the rest."""
    if entry.startswith(COMPRESSED):
        entry = decompress(entry[len(COMPRESSED) :])
    if not entry.startswith(NAMES_FOLLOW):
        return b"", entry
    end = NAMES.size + NAMES.unpack_from(entry)[1]
    return entry[NAMES.size : end], entry[end:]
