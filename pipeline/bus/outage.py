"""A wait for a server, as the log and /healthz tell it."""

import logging

log = logging.getLogger(__name__)


class Outage:
    """Says once that someone waits for a server, and once that the wait is over."""

    def __init__(self, who: str, server: str) -> None:
        self._who, self._server = who, server
        self.problem: str | None = None

    def begin(self, reason: object) -> None:
        if self.problem is None:
            self.problem = f"{self._who} waits for {self._server}: {reason}"
            log.warning(self.problem)

    def end(self) -> None:
        if self.problem is not None:
            self.problem = None
            log.warning("%s goes on: %s is back", self._who, self._server)
