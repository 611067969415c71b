"""What every destination offers."""

import logging
from collections.abc import Sequence
from typing import Protocol

from pipeline.alerts.published import Revision

# Their log lines quote URLs, which hold passwords and tokens.
for library in ("apprise", "urllib3"):
    logging.getLogger(library).propagate = False
    logging.getLogger(library).addHandler(logging.NullHandler())


class Unavailable(Exception):
    """The destination takes nothing now. The reason holds no secret."""


class Destination(Protocol):
    title: str  # what it is, without any secret
    for_people: bool  # then it gets one revision at a time, and only those that are news

    def send(self, revisions: Sequence[Revision]) -> dict[int, str]:
        """Return why any were refused for good, by their place. Raise Unavailable to retry all."""
