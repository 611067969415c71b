"""Delivery beside a run on files or a pipe, which has no topic to hold alerts during an outage."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from pipeline.alerts.published import Revision
from pipeline.destinations.delivery import Delivery
from pipeline.destinations.destination import Unavailable
from pipeline.destinations.history import RecentHistory
from pipeline.destinations.routes import Route

QUEUED = 10_000  # revisions, of about 5 kB each
PATIENCE = 40.0  # seconds for which a run waits out an outage; longer than any wait between tries
LAST_NOTICE = 5.0  # seconds for which a run that is told to stop waits for the notice under way

log = logging.getLogger(__name__)


class BackgroundDelivery:
    """A thread and a queue for one destination, so that a slow one holds up nothing else."""

    def __init__(
        self, route: Route, history: RecentHistory, is_stopping: Callable[[], bool]
    ) -> None:
        """Once `is_stopping` returns true, nothing waits for the destination any more."""
        self.delivery, self._is_stopping = Delivery(route, history), is_stopping
        self._queue = deque(history.waiting)
        self._changed = threading.Condition()
        self._unavailable_since: float | None = None
        self.dropped, self._closed = 0, threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, revisions: Iterable[Revision]) -> None:
        """If the queue is full, wait for a slow destination, but not for one that is away."""
        with self._changed:
            for revision in revisions:
                self._wait_until_below(QUEUED)
                if len(self._queue) < QUEUED or self._is_stopping():
                    self._queue.append(revision)
                    self._changed.notify_all()
                    continue
                if not self.dropped:
                    log.error("%s is away and its queue is full: dropping", self.delivery.route)
                self.dropped += 1

    def waiting(self) -> list[Revision]:
        with self._changed:
            return list(self._queue)

    def close(self) -> None:
        """Deliver what is queued. After an outage, or when told to stop, the rest stays queued."""
        with self._changed:
            if self._unavailable_since:  # it may have come back since the last try
                self._unavailable_since = time.monotonic()
            self._wait_until_below(1)
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(LAST_NOTICE)

    def _wait_until_below(self, length: int) -> None:
        while len(self._queue) >= length and self._thread.is_alive() and not self._is_stopping():
            if self._unavailable_since and time.monotonic() - self._unavailable_since >= PATIENCE:
                return
            self._changed.wait(0.1)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed.is_set())
                if self._closed.is_set():
                    return
                batch = list(islice(self._queue, self.delivery.batch))
            try:
                if not self.delivery.deliver(batch, self._closed):
                    return
            except Unavailable as reason:
                if not self._unavailable_since:
                    log.warning("waiting for %s: %s", self.delivery.route, reason)
                    self._unavailable_since = time.monotonic()
                self._closed.wait(self.delivery.pause())
                continue
            with self._changed:
                for _ in batch:
                    self._queue.popleft()
                self._unavailable_since = None
                self._changed.notify_all()
