"""A bounded table of small JSON values, in buckets that can be stored and fetched one by one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from zlib import crc32

BUCKETS = 32_768
BUCKET_ENTRIES = 12  # beyond these, the one that was put longest ago gives way

Bucket = dict[str, Any]


class Entries:
    """With `fetch`, the buckets lie elsewhere, and each is fetched when it is first needed."""

    def __init__(self, fetch: Callable[[list[str]], list[Bucket]] | None = None) -> None:
        self.buckets: dict[str, Bucket] = {}
        self.changed: set[str] = set()  # the names of buckets
        self._fetch = fetch

    def is_empty(self) -> bool:
        return not (self.buckets or self._fetch)

    def get(self, key: str) -> Any:
        name = _bucket_of(key)
        if self._fetch and name not in self.buckets:
            self.prefetch([key])
        return bucket.get(key) if (bucket := self.buckets.get(name)) else None

    def put(self, key: str, value: Any) -> None:
        self.prefetch([key])
        bucket = self.buckets.setdefault(name := _bucket_of(key), {})
        bucket.pop(key, None)
        bucket[key] = value
        if len(bucket) > BUCKET_ENTRIES:
            del bucket[next(iter(bucket))]
        self.changed.add(name)

    def prefetch(self, keys: Iterable[str]) -> None:
        """Fetch in one request what these keys will need."""
        if self._fetch and (
            names := [n for n in {*map(_bucket_of, keys)} if n not in self.buckets]
        ):
            self.buckets.update(zip(names, self._fetch(names), strict=True))

    def starting_with(self, prefix: str) -> Iterator[tuple[str, Any]]:
        """The entries at hand whose keys have this prefix, without it."""
        for bucket in self.buckets.values():
            for key, value in bucket.items():
                if key.startswith(prefix):
                    yield key.removeprefix(prefix), value


def _bucket_of(key: str) -> str:
    return str(crc32(key.encode()) % BUCKETS)
