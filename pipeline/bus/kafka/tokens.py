"""Bearer tokens for SASL OAUTHBEARER: from a file, or by OAuth's client credentials grant."""

import asyncio
from typing import Any

import aiokafka.abc
from kafka.net.sasl.oauth import AbstractTokenProvider

from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError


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
        from pipeline.bus.kafka.grants import shared_grant  # Its HTTP client takes memory.

        assert settings.kafka_username and settings.kafka_password
        login = settings.kafka_username, settings.kafka_password.get_secret_value()
        url, scope = str(settings.kafka_token_url), settings.kafka_scope
        return shared_grant(url, login, scope, settings.kafka_ca).token()

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_extensions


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
