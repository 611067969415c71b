"""What a service answered to Apprise, which itself only tells whether all went well.

Each plugin opens its own connections, so there is nowhere to set a hook. Instead this wraps the two
methods through which all of them send. The wrappers only watch, and only within `failures`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from smtplib import SMTP, SMTPRecipientsRefused, SMTPResponseException
from typing import Any, NamedTuple

from requests import Response
from requests.adapters import HTTPAdapter

NO_ANSWER = "no answer, or a failed login"
# Any other status, such as 401 or 429, says nothing about this notice or this recipient.
HTTP_REFUSALS = (400, 403, 404, 410, 413, 422)


class Failure(NamedTuple):
    status: str
    final: bool = False  # trying again would not mend it
    recipient: str = "one recipient"  # over HTTP its name may be a token, which is a secret
    partial: bool = False  # The other recipients got the message.
    response: Response | None = None


_failures: ContextVar[list[Failure]] = ContextVar("failures")
_send_request, _send_mail = HTTPAdapter.send, SMTP.sendmail


@contextmanager
def failures() -> Iterator[list[Failure]]:
    """Collect the requests and mails of this thread that fail."""
    found: list[Failure] = []
    token = _failures.set(found)
    try:
        yield found
    finally:
        _failures.reset(token)


def _watched_request(adapter: HTTPAdapter, *arguments: Any, **options: Any) -> Response:
    found = _failures.get([])
    try:
        response = _send_request(adapter, *arguments, **options)
    except OSError:
        found.append(Failure(NO_ANSWER))
        raise
    if (code := response.status_code) >= 300:
        found.append(Failure(f"HTTP {code}", code in HTTP_REFUSALS, response=response))
    return response


def _watched_mail(smtp: SMTP, *arguments: Any, **options: Any) -> Any:
    found = _failures.get([])
    try:
        refused = _send_mail(smtp, *arguments, **options)
    except SMTPRecipientsRefused as error:
        for recipient, (code, _) in error.recipients.items():
            found.append(Failure(f"SMTP {code}", code >= 500, recipient))
        raise
    except SMTPResponseException as error:
        found.append(Failure(f"SMTP {error.smtp_code}", error.smtp_code >= 500))
        raise
    except OSError:
        found.append(Failure(NO_ANSWER))
        raise
    # Among the cc and bcc of one mail, a recipient cannot be tried again alone.
    found += (Failure(f"SMTP {code}", True, to, partial=True) for to, (code, _) in refused.items())
    return refused


HTTPAdapter.send = _watched_request  # type: ignore[assignment, method-assign]
SMTP.sendmail = _watched_mail  # type: ignore[assignment, method-assign]
