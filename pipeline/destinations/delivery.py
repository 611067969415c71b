"""Which revisions a destination gets, and how long to wait when it takes none."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from pipeline.alerts.published import Revision
from pipeline.destinations.routes import Route

# Revisions in one round. A chat takes about one message a second.
INDEX_BATCH, PEOPLE_BATCH = 500, 10
FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0  # seconds

log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """What is remembered of an alert that a destination has had."""

    rank: int  # of the highest level since it last opened
    version: int  # of the latest revision


class History(Protocol):
    def get(self, ids: Iterable[str]) -> dict[str, Seen]: ...

    def update(self, seen: dict[str, Seen]) -> None: ...


class Delivery:
    """Delivers to one destination. After Unavailable, give it the same revisions again."""

    def __init__(self, route: Route, history: History) -> None:
        self.route, self._history = route, history
        self.batch = PEOPLE_BATCH if route.destination.for_people else INDEX_BATCH
        self.counts = Counter(delivered=0, refused=0)

    def deliver(self, revisions: Sequence[Revision]) -> None:
        seen = self._history.get({revision.id for revision in revisions})
        # An alert that has reached the level once is followed to its end.
        followed = seen.keys() | {r.id for r in revisions if r.rank >= self.route.lowest_rank}
        revisions = [revision for revision in revisions if revision.id in followed]
        if not self.route.destination.for_people:
            # An index sorts out repeats itself, and so can be filled again from the topic.
            self._send(revisions)
            self._history.update({each.id: Seen(each.rank, each.version) for each in revisions})
            return
        for revision in revisions:
            before = seen.get(revision.id)
            if before and revision.version <= before.version:
                continue
            opens = revision.heading.status == "open"
            told = before.rank if before and not opens else -1
            if revision.rank > told and revision.rank >= self.route.lowest_rank:
                self._send([revision])
            seen[revision.id] = Seen(max(told, revision.rank), revision.version)
            self._history.update({revision.id: seen[revision.id]})

    def _send(self, revisions: Sequence[Revision]) -> None:
        refused = self.route.destination.send(revisions) if revisions else {}
        for place, reason in refused.items():
            alert = revisions[place].heading
            log.error(
                "%s refused revision %d of alert %s: %s", self.route, alert.number, alert.id, reason
            )
        self.counts.update(delivered=len(revisions) - len(refused), refused=len(refused))


def back_off() -> Iterator[float]:
    """The seconds to wait after each failure in a row; uneven, so that retries spread out."""
    wait = FIRST_WAIT
    while True:
        yield wait * random.uniform(0.5, 1)
        wait = min(2 * wait, LONGEST_WAIT)
