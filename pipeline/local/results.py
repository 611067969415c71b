"""Scored records become alerts, and a report."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from pipeline.alerts.ecs import Alert
from pipeline.detector.alerting import Alerter, RunReport
from pipeline.detector.embedded import Scored

TICK = 1.0  # seconds

Outlet = Callable[[list[Alert]], object]


class Results:
    """Every revision of an alert goes to the report and to each outlet."""

    def __init__(self, alerter: Alerter, report: RunReport | None, *outlets: Outlet) -> None:
        self.opened = 0
        self._alerter, self._report, self._lock = alerter, report, threading.Lock()
        self._outlets = (report.add_alerts, *outlets) if report else outlets

    def follow(self, scored: Scored) -> None:
        if self._report:
            self._report.add(scored)
        self._send(lambda now: self._alerter.follow(scored, now))

    def close(self) -> None:
        self._send(self._alerter.flush)

    @contextmanager
    def ticking(self) -> Iterator[Self]:
        """Revise the alerts while the input is quiet too. However the run ends, close them."""
        ended = threading.Event()

        def keep_time() -> None:
            with suppress(BrokenPipeError):  # the main thread ends the run when it next writes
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
                for outlet in self._outlets:
                    outlet(alerts)
