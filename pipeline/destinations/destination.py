"""How a destination fails. No reason holds a secret."""

import logging
from contextlib import suppress

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from pipeline.durations import HOUR

LONGEST_RETRY_AFTER = HOUR  # seconds

# Their log lines quote URLs, which hold passwords and tokens.
for library in ("apprise", "urllib3"):
    logging.getLogger(library).propagate = False
    logging.getLogger(library).addHandler(logging.NullHandler())


class Unavailable(Exception):
    """The destination takes nothing now. Its `answer` may say when to try again."""

    def __init__(self, reason: str, answer: requests.Response | None = None) -> None:
        super().__init__(reason)
        self.retry_after = 0.0  # seconds
        if answer is not None:
            with suppress(InvalidHeader, OverflowError, ValueError):
                asked = Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
                self.retry_after = min(asked, LONGEST_RETRY_AFTER)


class Refused(Exception):
    """Nobody took a notice. The fault may lie with the notice, or with a token or an address."""
