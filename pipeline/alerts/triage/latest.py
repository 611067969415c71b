"""The last revision of each alert that was sent earlier."""

from collections.abc import Iterable, Iterator
from heapq import nlargest

import orjson

from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import Revision
from pipeline.errors import RarepathError


class LatestRevisions:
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
        """The revisions, in the order in which their alerts began."""
        return iter(sorted(self._last.values(), key=lambda last: last.heading.start or ""))

    def dump(self) -> bytes:
        return b"\n".join(revision.json for revision in self)

    @classmethod
    def load(cls, dumped: bytes) -> "LatestRevisions":
        return cls(map(Revision.parse, dumped.splitlines()))


def find_alert(alert_id: str, revisions: Iterable[Revision]) -> Alert:
    for last in LatestRevisions(revision for revision in revisions if revision.id == alert_id):
        alert: Alert = orjson.loads(last.json)
        return alert
    raise RarepathError(f"found no alert {alert_id!a}")
