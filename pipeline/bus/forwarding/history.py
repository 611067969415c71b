"""What each destination has had of each alert, kept in Redis so that a restart repeats no news."""

from collections.abc import Iterable
from typing import Any

from redis import Redis

from pipeline.destinations.delivery import Seen

KEPT = 30 * 86_400  # seconds after an alert's last revision: longer than the topic usually holds it


class RedisHistory:
    def __init__(self, redis: Redis, namespace: str, destination: str) -> None:
        self._redis, self._prefix = redis, f"{namespace}:forwarded:{destination}:"

    def get(self, ids: Iterable[str]) -> dict[str, Seen]:
        if not (ids := list(ids)):
            return {}
        values: Any = self._redis.mget([self._prefix + id for id in ids])
        return {id: Seen(*map(int, v.split())) for id, v in zip(ids, values, strict=True) if v}

    def update(self, seen: dict[str, Seen]) -> None:
        with self._redis.pipeline(transaction=False) as commands:
            for id, (rank, version) in seen.items():
                commands.set(self._prefix + id, f"{rank} {version}", ex=KEPT)
            commands.execute()
