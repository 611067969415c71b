"""What a service answered to Apprise, which itself only tells whether all went well."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from requests import Response
from requests.adapters import HTTPAdapter

NO_ANSWER = "no answer, or a failed login"
# Any other status, such as 401 or 429, says nothing about this notice or this recipient.
HTTP_REFUSALS = (400, 403, 404, 410, 413, 422)
# Lines of Apprise's log. The first comes just before the second.
MAIL_CODE = re.compile(r"Socket Exception: .*?\(([45]\d\d), b['\"]")
MAIL_FAILED = re.compile(r'Sending email to "(.*)" failed')
COPY_REFUSED = re.compile(r"SMTP recipient (\S+) was refused: (\d{3})")

Responses = list[Response | None]  # None for a request that got none

_responses: ContextVar[Responses | None] = ContextVar("responses", default=None)
_send = HTTPAdapter.send


class Failure(NamedTuple):
    status: str
    final: bool = False  # trying again would not mend it
    recipient: str = ""
    partial: bool = False  # others have the same message
    response: Response | None = None


@contextmanager
def http_responses() -> Iterator[Responses]:
    """Collect the responses that this thread gets."""
    seen: Responses = []
    token = _responses.set(seen)
    try:
        yield seen
    finally:
        _responses.reset(token)


def http_failures(responses: Responses) -> Iterator[Failure]:
    """A recipient is known by the number of its request, since its name may be a token."""
    for number, each in enumerate(responses, 1):
        if each is None:
            yield Failure(NO_ANSWER)
        elif (code := each.status_code) >= 300:
            request = f"request {number} of {len(responses)}"
            yield Failure(f"HTTP {code}", code in HTTP_REFUSALS, request, response=each)


def mail_failures(logged: list[str]) -> Iterator[Failure]:
    for before, line in zip(["", *logged], logged, strict=False):
        if line.startswith("Connection error"):
            yield Failure(NO_ANSWER)
        elif copy := COPY_REFUSED.match(line):  # a cc or a bcc, which cannot be tried again alone
            yield Failure(f"SMTP {copy[2]}", True, copy[1], partial=True)
        elif (failed := MAIL_FAILED.match(line)) and not COPY_REFUSED.match(before):
            code = MAIL_CODE.match(before)
            status = f"SMTP {code[1]}" if code else NO_ANSWER
            yield Failure(status, status.startswith("SMTP 5"), failed[1])


def _send_and_note(adapter: HTTPAdapter, *arguments: Any, **options: Any) -> Response:
    response = None
    try:
        response = _send(adapter, *arguments, **options)
        return response
    finally:
        if (seen := _responses.get()) is not None:
            seen.append(response)


# Each plugin calls `requests` by itself, so there is no session on which to set a hook.
HTTPAdapter.send = _send_and_note  # type: ignore[assignment, method-assign]
