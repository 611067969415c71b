"""A bounded table of what the logs said lately."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

Entry = tuple[Any, ...]  # when it was put, in event time; then values that JSON can hold

RENEWED = 600.0  # seconds


class Recent:
    """Entries by key. One expires after `seconds`, and the one put longest ago gives way."""

    def __init__(self, most: int, seconds: float, journal: bool) -> None:
        self.entries: OrderedDict[str, Entry] = OrderedDict()
        self._most, self._seconds = most, seconds
        self._journal: dict[str, Entry | None] | None = {} if journal else None

    def get(self, key: str, time: float) -> Entry | None:
        entry = self.entries.get(key)
        return entry if entry and abs(time - entry[0]) <= self._seconds else None

    def put(self, key: str, *entry: Any) -> None:
        self.entries[key] = entry
        self.entries.move_to_end(key)
        if self._journal is not None:
            self._journal.pop(key, None)
            self._journal[key] = entry
        if len(self.entries) > self._most:
            self.remove(next(iter(self.entries)))

    def renew(self, key: str, time: float) -> None:
        """Put an entry with no values, unless that was done a moment ago."""
        entry = self.entries.get(key)
        if not entry or abs(time - entry[0]) > RENEWED:
            self.put(key, time)

    def remove(self, key: str) -> None:
        if self.entries.pop(key, None) and self._journal is not None:
            self._journal[key] = None

    def changes(self) -> list[tuple[str, Entry | None]]:
        """What was put or removed since the last call, if it keeps a journal."""
        if not self._journal:
            return []
        changed, self._journal = list(self._journal.items()), {}
        return changed

    def apply(self, changes: Iterable[tuple[str, Entry | None]]) -> None:
        for key, entry in changes:
            self.entries.pop(key, None)
            if entry:
                self.entries[key] = tuple(entry)
        while len(self.entries) > self._most:
            self.remove(next(iter(self.entries)))
