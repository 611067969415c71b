"""The connection to Redis. One that fails gives a single line, with no secret in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from redis import Redis, RedisError, ResponseError, Sentinel
from redis.backoff import NoBackoff
from redis.connection import PythonRespSerializer, parse_url
from redis.exceptions import AuthenticationError, NoPermissionError, ReadOnlyError
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.retry import Retry

from pipeline.bus.settings import BusSettings, addresses
from pipeline.errors import RarepathError

CONNECT_SECONDS = 5
# In the text of an error that no waiting will mend.
_LASTING = ("WRONGTYPE", "unknown command")
LARGE = 16 << 10  # bytes of a value that is sent as it is; hiredis would copy it several times


@contextmanager
def redis_client(settings: BusSettings) -> Iterator[Redis]:
    """Open Redis. Its errors within the block become one line too."""
    with ExitStack() as opened:
        try:
            redis = opened.enter_context(_client(settings, opened))
            packer = PythonRespSerializer(LARGE, redis.get_encoder().encode)
            redis.connection_pool.connection_kwargs["command_packer"] = packer
            redis.ping()
        except NoPermissionError as error:
            raise failure(settings, error) from None
        except (RedisError, TypeError, ValueError) as error:  # the last two: options in the URL
            raise RarepathError(
                f"cannot reach Redis at {settings.redis_address} ({error}). "
                "Check that it runs, RAREPATH_REDIS, and the TLS and password settings"
            ) from None
        try:
            yield redis
        except RedisError as error:
            raise failure(settings, error) from None


def can_pass(error: RedisError) -> bool:
    """Whether the same command may succeed later, as after a restart or a failover."""
    refused = isinstance(error, AuthenticationError | NoPermissionError)
    return not (refused or any(text in str(error) for text in _LASTING))


def failure(settings: BusSettings, error: RedisError) -> RarepathError:
    if isinstance(error, NoPermissionError):
        return RarepathError(f"this user lacks a permission in Redis: {error}")
    return RarepathError(f"Redis at {settings.redis_address} failed: {error}")


def _client(settings: BusSettings, opened: ExitStack) -> Redis:
    url = settings.redis.get_secret_value()
    files = {"ssl_ca_certs": settings.redis_ca, "ssl_certfile": settings.redis_certificate}
    options: dict[str, Any] = {
        "socket_connect_timeout": CONNECT_SECONDS,
        "socket_timeout": 10,
        "retry": Retry(NoBackoff(), 0),  # only the caller knows whether a write may be repeated
        **{name: str(file) for name, file in files.items() if file},
    }
    login = _password(settings.redis_password)
    if not settings.redis_sentinels:
        redis = Redis.from_url(url, **options | login)
        _leave_replicas(redis.connection_pool)
        return redis
    named = parse_url(url)  # type: ignore[no-untyped-call]
    options["ssl"] = named.pop("connection_class", None) is not None
    del named["host"]
    named.pop("port", None)
    sentinels = Sentinel(
        addresses(settings.redis_sentinels),
        sentinel_kwargs=options | _password(settings.redis_sentinel_password),
    )
    primary: Redis = opened.enter_context(sentinels).master_for(
        settings.redis_service, **options | login | named
    )
    return primary


def _password(secret: Any) -> dict[str, str]:
    return {"password": secret.get_secret_value()} if secret else {}


def _leave_replicas(pool: Any) -> None:
    """After a failover the address leads to the new primary, but open connections to the old."""

    class Connection(pool.connection_class):  # type: ignore[misc]
        def read_response(self, *arguments: Any, **options: Any) -> Any:
            try:
                return super().read_response(*arguments, **options)
            except ResponseError as error:
                # Before Redis 7, a script's errors come wrapped in text.
                if isinstance(error, ReadOnlyError) or "-READONLY" in str(error):
                    self.disconnect()
                    pool.disconnect(inuse_connections=False)
                    raise RedisConnectionError("it has become a replica") from None
                raise

    pool.connection_class = Connection
