"""The workers that are running, so that two with conflicting settings never share a namespace."""

import os
import secrets
import socket
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from pipeline.bus.redis.store import VERSION, Store
from pipeline.errors import RarepathError

WORKERS = "workers"
ABSENT_SECONDS = 6.0  # A worker with no heartbeat for this long counts as gone.


@dataclass(frozen=True)
class Member:
    name: str
    roles: list[str]
    settings: dict[str, Any]  # those that it uses or was given; None stands for the model's own
    seen: float = 0.0  # by Redis's clock
    layout: int = 1  # the version of Redis's keys that its release works with
    problems: Sequence[str] = ()  # why it is not healthy


def members(store: Store) -> dict[str, Member]:
    """The workers that are running, by their ids."""
    return _listed(store)[0]


def _listed(store: Store) -> tuple[dict[str, Member], list[str], float]:
    """The workers that are present, the ids of those that are absent, and Redis's time."""
    seconds, microseconds = store.redis.time()
    now = seconds + microseconds / 1e6
    stored = store.redis.hgetall(store.key(WORKERS))
    listed = {id.decode(): Member(**orjson.loads(text)) for id, text in stored.items()}
    present = {id: each for id, each in listed.items() if now - each.seen < ABSENT_SECONDS}
    return present, [*listed.keys() - present], now


class Membership:
    """`implied` holds the value of each setting that a worker leaves to the model."""

    def __init__(
        self,
        store: Store,
        roles: Sequence[str],
        settings: Mapping[str, Any],
        implied: Mapping[str, Any],
    ) -> None:
        self._store, self._implied, self._id = store, implied, secrets.token_hex(8)
        self._own = Member(
            f"process {os.getpid()} on {socket.gethostname()}",
            [*roles],
            {**settings},
            layout=VERSION,
        )
        self.roles = Counter[str]()  # how many workers had each, at the last beat

    def join(self) -> None:
        """A worker that was just killed is still listed, so a conflict must last to count."""
        deadline = time.monotonic() + ABSENT_SECONDS + 1
        while (conflict := self._enter()) and time.monotonic() < deadline:
            time.sleep(0.25)
        if conflict:
            raise RarepathError(conflict)

    def beat(self, problems: Sequence[str] = ()) -> None:
        """Raises if a conflicting worker has joined while this one was paused or cut off."""
        self._own = replace(self._own, problems=problems)
        present, _, now = _listed(self._store)
        self.roles = Counter(role for member in present.values() for role in member.roles)
        if self._id in present:
            self._store.redis.hset(self._store.key(WORKERS), self._id, self._entry(now))
        elif conflict := self._enter():
            raise RarepathError(conflict)

    def leave(self) -> None:
        self._store.redis.hdel(self._store.key(WORKERS), self._id)

    def _enter(self) -> str | None:
        key = self._store.key(WORKERS)

        def attempt(transaction: Any) -> str | None:
            self._store.check([])  # a Redis that was emptied must stay empty
            present, absent, now = _listed(self._store)
            if conflict := next(filter(None, map(self._conflict, present.values())), None):
                return conflict
            transaction.multi()
            transaction.hdel(key, self._id, *absent)
            transaction.hset(key, self._id, self._entry(now))
            return None

        conflict: str | None = self._store.redis.transaction(attempt, key, value_from_callable=True)
        return conflict

    def _entry(self, now: float) -> bytes:
        return orjson.dumps(vars(self._own) | {"seen": now})

    def _conflict(self, other: Member) -> str | None:
        if other.layout < VERSION:
            return f"{other.name} runs an earlier release: stop all its workers, then start these"
        for name in sorted(self._own.settings.keys() & other.settings):
            ours, theirs = (
                orjson.dumps(self._implied.get(name) if value is None else value).decode()
                for value in (self._own.settings[name], other.settings[name])
            )
            if ours != theirs:
                return (
                    f"this worker has {name} = {ours}, but {other.name} runs with {theirs}. "
                    "Give all workers the same settings; to change one, stop them all first"
                )
        return None
