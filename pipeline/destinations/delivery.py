"""Which revisions a destination gets, and how long to wait when it takes none."""

import logging
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from threading import Event
from typing import NamedTuple, Protocol

from pipeline.alerts.published import Revision
from pipeline.destinations.destination import Refused, Unavailable
from pipeline.destinations.notifier import Notifier
from pipeline.destinations.routes import Route
from pipeline.destinations.search_index import SearchIndex

# Revisions in one round. A chat takes about one message a second.
LARGE_BATCH, SMALL_BATCH = 500, 10
FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0  # seconds

log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """What is remembered of an alert that a destination has had."""

    rank: int  # the place of the highest level since the alert last opened
    version: int  # the number of the latest revision


class SeenStore(Protocol):
    """Where a destination's `Seen` entries are kept, by the alert's id."""

    def get(self, ids: Iterable[str]) -> dict[str, Seen]: ...

    def update(self, seen: dict[str, Seen]) -> None: ...


class Delivery:
    """Delivers to one destination. After Unavailable, `pause` and give the same revisions again."""

    def __init__(self, route: Route, history: SeenStore) -> None:
        self.route, self._history = route, history
        self.counts = Counter(delivered=0, refused=0)
        self._waits = back_off()
        self._outage: Unavailable | None = None
        self._next_try = 0.0  # on the monotonic clock, as the destination asked
        # For each refused alert, the count of deliveries when it was first refused.
        self._refused_after: dict[str, int] = {}
        self._probes = count()

    @property
    def batch(self) -> int:
        """How many revisions to give at once. After a refusal it needs others to try."""
        for_people = isinstance(self.route.destination, Notifier)
        return SMALL_BATCH if for_people and not self._refused_after else LARGE_BATCH

    def deliver(self, revisions: Sequence[Revision], stopping: Event | None = None) -> bool:
        """Deliver the revisions. Return False if `stopping` was set before all were handled."""
        if self._outage and time.monotonic() < self._next_try:
            raise self._outage.with_traceback(None)
        try:
            if isinstance(destination := self.route.destination, Notifier):
                for revision in self._worth_a_notice(revisions):
                    if stopping and stopping.is_set():
                        return False
                    self._notify(destination, revision, revisions)
            else:
                self._index(destination, revisions)
        except Unavailable as outage:
            self._outage, self._next_try = outage, time.monotonic() + outage.retry_after
            raise
        self._waits = back_off()
        return True

    def pause(self) -> float:
        """The seconds to wait after a failure."""
        asked = self._next_try - time.monotonic()
        return max(next(self._waits), min(asked, LONGEST_WAIT))

    def _index(self, index: SearchIndex, revisions: Sequence[Revision]) -> None:
        """An index sorts out repeats itself, and so can be filled again from the topic."""
        if not (revisions := self._followed(revisions)):
            return
        refused = index.send(revisions)
        for place, reason in refused.items():
            self._report(revisions[place], reason)
        self.counts["delivered"] += len(revisions) - len(refused)
        self._history.update({each.id: Seen(each.rank, each.version) for each in revisions})

    def _followed(self, revisions: Sequence[Revision]) -> list[Revision]:
        """The revisions of the alerts that have reached the route's level, now or earlier."""
        followed = {each.id for each in revisions if each.rank >= self.route.lowest_rank}
        followed.update(self._history.get({each.id for each in revisions}))
        return [each for each in revisions if each.id in followed]

    def _worth_a_notice(self, revisions: Sequence[Revision]) -> Iterator[Revision]:
        """The revisions that open an alert or raise its level. Note each before taking the next."""
        for revision in self._followed(revisions):
            before = self._history.get([revision.id]).get(revision.id)
            if before and revision.version <= before.version:
                continue
            notified_rank = before.rank if before and revision.heading.status != "open" else -1
            if revision.rank > notified_rank and revision.rank >= self.route.lowest_rank:
                yield revision
            else:
                self._note(revision, max(notified_rank, revision.rank))

    def _notify(self, notifier: Notifier, revision: Revision, batch: Sequence[Revision]) -> None:
        """Some services refuse a bad token as they do a bad notice.

        So a refused notice is given up only once the service has taken a later one.
        """
        try:
            self._send(notifier, revision)
        except Refused as refusal:
            delivered_then = self._refused_after.setdefault(revision.id, self.counts["delivered"])
            if self.counts["delivered"] == delivered_then:
                self._try_another(notifier, revision, batch)
            if self.counts["delivered"] == delivered_then:
                raise Unavailable(f"{refusal}, and it has taken no notice since") from None
            self._report(revision, str(refusal))
            self._note(revision, revision.rank)

    def _try_another(
        self, notifier: Notifier, refused: Revision, batch: Sequence[Revision]
    ) -> None:
        """Test the service with another alert. They take turns, since several may be refused."""
        by_alert: dict[str, list[Revision]] = defaultdict(list)
        for each in batch:
            if each.id != refused.id:
                by_alert[each.id].append(each)
        if others := [
            news for own in by_alert.values() for news in islice(self._worth_a_notice(own), 1)
        ]:
            other = others[next(self._probes) % len(others)]
            try:
                self._send(notifier, other)
            except Refused:
                self._refused_after.setdefault(other.id, self.counts["delivered"])

    def _send(self, notifier: Notifier, revision: Revision) -> None:
        if refusals := notifier.tell(revision):
            self._report(revision, f"{', '.join(refusals)}, and the others have it")
        self.counts["delivered"] += 1
        self._note(revision, revision.rank)

    def _note(self, revision: Revision, rank: int) -> None:
        self._refused_after.pop(revision.id, None)
        self._history.update({revision.id: Seen(rank, revision.version)})

    def _report(self, revision: Revision, reason: str) -> None:
        self.counts["refused"] += 1
        number = revision.heading.number
        log.error("%s refused revision %d of alert %s: %s", self.route, number, revision.id, reason)


def back_off() -> Iterator[float]:
    """The seconds to wait after each failure in a row; uneven, so that retries spread out."""
    wait = FIRST_WAIT
    while True:
        yield wait * random.uniform(0.5, 1)
        wait = min(2 * wait, LONGEST_WAIT)
