"""Scored records become alerts, and a report."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from pipeline.alerts.ecs import Alert
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Scored
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.local.report import RunReport

TICK = 1.0  # seconds

Outlet = Callable[[list[Alert]], object]


class Results:
    """Every revision of an alert goes to the report and to each outlet.

    Given a list for `failures`, an outlet that fails stops no other. Its error is added to the
    list, and what it could not take to `unsent`.
    """

    def __init__(
        self,
        alerter: Alerter,
        report: "RunReport | None",
        *outlets: Outlet,
        failures: list[BaseException] | None = None,
    ) -> None:
        self.opened, self._failed = 0, False
        self._failures = failures
        self.unsent: list[Alert] = []
        self._alerter, self._report, self._lock = alerter, report, threading.Lock()
        self._outlets = [report.add_alerts, *outlets] if report else [*outlets]

    def follow(self, scored: Scored) -> None:
        if self._report:
            self._report.add(scored)
        self._send(lambda now: self._alerter.follow(scored, now))

    def resend(self, alerts: list[Alert]) -> None:
        self._send(lambda now: alerts)

    def close(self) -> None:
        self._send(self._alerter.flush)

    @contextmanager
    def ticking(self) -> Iterator[Self]:
        """Revise the alerts while the input is quiet too. However the run ends, close them."""
        ended = threading.Event()

        def keep_time() -> None:
            while not ended.wait(TICK):
                self._send(self._alerter.tick)

        ticker = threading.Thread(target=keep_time)
        ticker.start()
        try:
            yield self
        finally:
            ended.set()
            ticker.join()
            self.close()

    def _send(self, revise: Callable[[float], list[Alert]]) -> None:
        with self._lock:
            if alerts := revise(time.time()):
                self.opened += sum(alert["rarepath"]["status"] == "open" for alert in alerts)
                for outlet in self._outlets.copy():
                    try:
                        outlet(alerts)
                    except (OSError, RarepathError) as error:
                        if self._failures is None:
                            raise
                        self._outlets.remove(outlet)
                        self._failures.append(error)
                        self._failed = True
                if self._failed:
                    self.unsent += alerts
