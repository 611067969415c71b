"""The lists of indicators in Redis. `update` checks their stamp in every round."""

import secrets
from collections.abc import Callable
from typing import Any

import polars as pl

from pipeline.bus.redis.store import Store
from pipeline.history.indicators.lists import packed, unpacked

INDICATORS, STAMP = "indicators", "indicators_stamp"


class RedisIndicatorStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def stamp(self) -> object:
        return self._store.get(STAMP)

    def load(self) -> pl.DataFrame:
        return unpacked(self._store.get(INDICATORS), f"{self._store.key(INDICATORS)} in Redis")

    def change(self, edit: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        def attempt(transaction: Any) -> None:
            content = packed(edit(self.load()))
            transaction.multi()
            transaction.set(self._store.key(INDICATORS), content)
            transaction.set(self._store.key(STAMP), secrets.token_hex(8))

        self._store.redis.transaction(attempt, self._store.key(STAMP))
