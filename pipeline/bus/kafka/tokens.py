"""Bearer tokens for SASL OAUTHBEARER: from a file, or by OAuth's client credentials grant."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiokafka.abc
import requests
from kafka.net.sasl.oauth import AbstractTokenProvider

from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

ANSWER_SECONDS = 5.0
# A connection lasts only as long as its token, so renew after this share of its life.
USED_SHARE = 0.5
ASSUMED_LIFE = 60.0  # seconds, if the issuer does not say


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Gives tokens to kafka-python.

    Each new connection asks, so a token that was replaced is picked up.
    """

    def __init__(self, settings: BusSettings) -> None:
        self._settings = settings

    def token(self) -> str:
        settings = self._settings
        if file := settings.kafka_token_file:
            try:
                return file.read_text("utf-8-sig").strip()
            except (OSError, ValueError) as error:
                raise RarepathError(f"cannot read kafka_token_file: {error}") from None
        assert settings.kafka_username and settings.kafka_password
        login = settings.kafka_username, settings.kafka_password.get_secret_value()
        url, scope = str(settings.kafka_token_url), settings.kafka_scope
        return _shared_grant(url, login, scope, settings.kafka_ca).token()

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_extensions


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


_shared_grant = cache(_Grant)  # all the clients of a process use one token


class AsyncTokens(aiokafka.abc.AbstractTokenProvider):  # type: ignore[misc]
    """Gives tokens to aiokafka."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._tokens.token)
        except RarepathError as error:
            raise OSError(error) from None  # so that aiokafka tries again

    def extensions(self) -> Any:
        return self._tokens.extensions()
