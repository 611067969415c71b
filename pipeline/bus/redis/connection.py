"""The connection to Redis. One that fails gives a single line, with no secret in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

CONNECT_SECONDS = 5


@contextmanager
def redis_client(settings: BusSettings) -> Iterator[Redis]:
    """Open Redis. Its errors within the block become one line too."""
    given = {
        "password": settings.redis_password and settings.redis_password.get_secret_value(),
        "ssl_ca_certs": settings.redis_ca,
        "ssl_certfile": settings.redis_certificate,
    }
    try:
        redis = Redis.from_url(
            settings.redis.get_secret_value(),
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=10,
            retry=Retry(NoBackoff(), 0),  # only the caller knows whether a write may be repeated
            **{name: str(value) for name, value in given.items() if value},
        )
        redis.ping()
    except (RedisError, TypeError, ValueError) as error:  # the last two: options in the URL
        raise RarepathError(
            f"cannot reach Redis at {settings.redis_address} ({error}). "
            "Check that it runs, RAREPATH_REDIS, and the TLS and password settings"
        ) from None
    try:
        with redis:
            yield redis
    except RedisError as error:
        raise RarepathError(f"Redis at {settings.redis_address} failed: {error}") from None
