"""Opening the namespace, for the verbs that work on Kafka and Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.bus.redis.store import Store
    from pipeline.bus.settings import BusSettings


@contextmanager
def connected(settings: "BusSettings | None" = None) -> Iterator["Store"]:
    from pipeline.bus.redis.connection import redis_client
    from pipeline.bus.redis.store import Store
    from pipeline.bus.settings import BusSettings

    settings = settings or BusSettings.load()
    with redis_client(settings) as redis:
        yield Store(redis, settings)
