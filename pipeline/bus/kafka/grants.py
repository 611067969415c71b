"""Tokens from an OAuth issuer, for a client's id and secret."""

import math
import threading
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote_plus

import requests

from pipeline.errors import RarepathError

ANSWER_SECONDS = 5.0
# A connection lasts only as long as its token, so renew after this share of its life.
USED_SHARE = 0.5
ASSUMED_LIFE = 60.0  # seconds, if the issuer does not say


class _Grant:
    def __init__(
        self, url: str, login: tuple[str, str], scope: str | None, authority: Path | None
    ) -> None:
        self._authority, self._lock = authority, threading.Lock()
        self._token, self._renew_at = "", -math.inf
        self._ask = partial(
            requests.post,
            url,
            {"grant_type": "client_credentials", "scope": scope},
            auth=(quote_plus(login[0]), quote_plus(login[1])),  # RFC 6749, section 2.3.1
            timeout=ANSWER_SECONDS,
            allow_redirects=False,
        )

    def token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._token, life = self._granted()
                self._renew_at = time.monotonic() + life * USED_SHARE
            return self._token

    def _granted(self) -> tuple[str, float]:
        try:
            answer = self._answer()
            if answer.status_code == requests.codes.ok:
                grant = answer.json()
                return str(grant["access_token"]), float(grant.get("expires_in", ASSUMED_LIFE))
            reason = f"it answered {answer.status_code}"
        except (KeyError, TypeError, ValueError):
            reason = "its answer holds none"
        except requests.exceptions.SSLError:
            reason = "TLS failed; if its authority is private, add that to kafka_ca"
        except OSError as error:
            reason = type(error).__name__
        raise RarepathError(f"kafka_token_url gives no token: {reason}")

    def _answer(self) -> requests.Response:
        """The issuer may be under the brokers' private authority, or under a public one."""
        if self._authority:
            with suppress(requests.exceptions.SSLError):
                return self._ask(verify=str(self._authority))
        return self._ask()


shared_grant = cache(_Grant)  # all the clients of a process use one token
