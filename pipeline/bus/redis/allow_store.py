"""The allow-list in Redis. `update` reads it in every round, so a change needs no restart."""

from collections.abc import Callable
from typing import Any, cast

from pipeline.alerts.allow_list import AllowList
from pipeline.bus.redis.store import Store

ALLOW_LIST, HITS = "allow_list", "hits"


class RedisAllowStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last = b"", AllowList()  # one value, since threads may share this store

    def load(self) -> AllowList:
        known, listed = self._last
        if (text := self._store.get(ALLOW_LIST)) != known:
            origin = f"{self._store.key(ALLOW_LIST)} in Redis"
            listed = AllowList.from_json(text or b"{}", origin)
            self._last = text, listed
        return listed

    def change(self, edit: Callable[[AllowList], AllowList]) -> AllowList:
        def attempt(transaction: Any) -> AllowList:
            edited = edit(self.load())
            listed = {entry.id for entry in edited.rules} | {entry.id for entry in edited.feedback}
            transaction.multi()
            transaction.set(self._store.key(ALLOW_LIST), edited.to_json())
            for removed in self.hits().keys() - listed:
                transaction.hdel(self._store.key(HITS), removed)
            return edited

        key = self._store.key(ALLOW_LIST)
        return cast(
            AllowList, self._store.redis.transaction(attempt, key, value_from_callable=True)
        )

    def hits(self) -> dict[str, int]:
        return self._store.counters(HITS)
