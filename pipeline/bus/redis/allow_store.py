"""The allow-list in Redis. `update` reads it in every round, so a change needs no restart."""

from collections.abc import Callable
from typing import Any, cast

from pipeline.alerts.allow_list import AllowList
from pipeline.bus.redis.store import Store

ALLOW_LIST, HITS = "allow_list", "hits"


class RedisAllowStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._text, self._list = b"", AllowList()

    def load(self) -> AllowList:
        if (text := self._store.get(ALLOW_LIST)) != self._text:
            origin = f"{self._store.key(ALLOW_LIST)} in Redis"
            self._list, self._text = AllowList.from_json(text or b"{}", origin), text
        return self._list

    def change(self, edit: Callable[[AllowList], AllowList]) -> AllowList:
        def attempt(both: Any) -> AllowList:
            edited = edit(self.load())
            listed = {entry.id for entry in edited.rules} | {entry.id for entry in edited.feedback}
            both.multi()
            both.set(self._store.key(ALLOW_LIST), edited.to_json())
            for removed in self.hits().keys() - listed:
                both.hdel(self._store.key(HITS), removed)
            return edited

        key = self._store.key(ALLOW_LIST)
        return cast(
            AllowList, self._store.redis.transaction(attempt, key, value_from_callable=True)
        )

    def hits(self) -> dict[str, int]:
        return self._store.counters(HITS)
