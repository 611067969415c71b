"""Connections to Kafka. One that fails gives a single line, with no secret in it."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import AuthorizationError, KafkaError

from pipeline.bus.kafka.tokens import AsyncTokens, Tokens
from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

BROKER_LIST_SECONDS = 5  # between requests for it; a broker that was away is missing until then
CONNECT_SECONDS = 5


# These repeat one failure many times a second, and their debug lines hold passwords.
for library in ("aiokafka", "faust", "kafka", "mode"):
    logging.getLogger(library).setLevel(logging.CRITICAL)


def denied(permission: str) -> RarepathError:
    return RarepathError(f"this user lacks a permission in Kafka: {permission}")


def kafka_tls(settings: BusSettings) -> ssl.SSLContext | None:
    if not settings.kafka_is_encrypted:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca)
        if settings.kafka_certificate:
            context.load_cert_chain(settings.kafka_certificate)
    except OSError as error:
        raise RarepathError(
            f"cannot read kafka_ca or kafka_certificate, which must be PEM files: {error}"
        ) from None
    return context


def kafka_options(settings: BusSettings, *, asynchronous: bool = False) -> dict[str, Any]:
    """The arguments that any client of kafka-python, or of aiokafka, needs to connect."""
    context = kafka_tls(settings)
    protocol = "SSL" if context else "PLAINTEXT"
    options = {
        "bootstrap_servers": settings.kafka_servers,
        "client_id": "rarepath",
        "security_protocol": protocol,
        "ssl_context": context,
    }
    if settings.kafka_logs_in:
        options["security_protocol"] = f"SASL_{protocol}"
        options["sasl_mechanism"] = settings.kafka_mechanism
    if settings.kafka_mechanism == "OAUTHBEARER":
        tokens = Tokens(settings)
        options["sasl_oauth_token_provider"] = AsyncTokens(tokens) if asynchronous else tokens
    elif settings.kafka_password:
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


@contextmanager
def kafka_client(settings: BusSettings, kind: Any = KafkaAdminClient, **more: Any) -> Iterator[Any]:
    """Open one of kafka-python's clients. Its errors within the block become one line too."""
    options = kafka_options(settings) | {"bootstrap_timeout_ms": CONNECT_SECONDS * 1000} | more
    if kind is KafkaAdminClient:
        options["metadata_max_age_ms"] = BROKER_LIST_SECONDS * 1000
    if isinstance(tokens := options.get("sasl_oauth_token_provider"), Tokens):
        tokens.token()  # the client would report a failure as a broker that does not answer
    try:
        client = kind(**options)
    except (KafkaError, OSError) as error:
        raise RarepathError(
            f"cannot reach Kafka at {settings.kafka} ({error}). "
            "Check that it runs, RAREPATH_KAFKA, and the TLS and SASL settings"
        ) from None
    try:
        with closing(client):
            yield client
    except AuthorizationError as error:
        raise denied(str(error)) from None
    except KafkaError as error:
        raise RarepathError(f"Kafka at {settings.kafka} failed: {error}") from None
