"""The devices of a namespace, which all `assign` workers share.

They lie in one hash, with a field for each bucket of entries. A worker reads the buckets that a
round needs, and writes those that it changed with the round's commit. So the others learn of a
lease in their next round after that commit.
"""

import secrets
import time
from typing import NamedTuple

import orjson

from pipeline.bus.redis.store import Store
from pipeline.bus.step import Output
from pipeline.identity.devices import Devices
from pipeline.identity.ends import Holdings
from pipeline.identity.entries import Bucket, Entries

DEVICES = "devices"
_VERSION = "version"  # a field that changes with each write, and so tells when to read again
# Each write adds a random amount below this to the version. So a worker can tell from the version
# that its own write has arrived, and no other.
_MAX_VERSION_STEP = 1 << 24


class _Written(NamedTuple):
    bucket: bytes
    replaced: set[bytes | None]  # what Redis shows for as long as the write has not arrived


class SharedDevices:
    """Call `current` at the start of a round, and `keep` at its end."""

    def __init__(self, store: Store) -> None:
        self._redis, self._key = store.redis, store.key(DEVICES)
        self._holdings = Holdings(Devices())
        self._version = 0  # what Redis shows once it holds exactly what these holdings know
        self._read: dict[str, bytes | None] = {}
        # A round begins before the last one's commit has ended, and that commit may also fail.
        self._written: dict[str, _Written] = {}

    def current(self) -> Holdings:
        shown, *stored = self._redis.hmget(self._key, _VERSION, *self._written)
        version = int(shown or 0)
        if version == self._version and not self._holdings.devices.entries.changed:
            self._read |= {name: own.bucket for name, own in self._written.items()}
            self._written = {}
        else:
            pairs = zip(self._written.items(), stored, strict=True)
            self._written = {name: own for (name, own), theirs in pairs if theirs in own.replaced}
            entries = Entries(self._fetch if version else None)
            entries.buckets = {
                name: orjson.loads(own.bucket) for name, own in self._written.items()
            }
            entries.changed = set(self._written)
            self._holdings, self._version, self._read = Holdings(Devices(entries)), version, {}
        return self._holdings

    def keep(self, output: Output) -> None:
        entries = self._holdings.devices.entries
        for name in entries.changed:
            earlier = self._written.get(name)
            replaced = {*earlier.replaced, earlier.bucket} if earlier else {self._read.get(name)}
            # This is kept, so it is copied: orjson leaves 4 kB of room in the shortest result.
            bucket = bytes(memoryview(orjson.dumps(entries.buckets[name])))
            self._written[name] = _Written(bucket, replaced - {bucket})
            output.put(DEVICES, {name: bucket.decode()})
        if entries.changed:
            step = 1 + secrets.randbelow(_MAX_VERSION_STEP)
            output.increment(DEVICES, {_VERSION: step})
            self._version += step
            entries.changed = set()

    def _fetch(self, names: list[str]) -> list[Bucket]:
        stored = self._redis.hmget(self._key, names)
        self._read.update(zip(names, stored, strict=True))
        return [orjson.loads(bucket or b"{}") for bucket in stored]


def stored_devices(store: Store) -> Devices:
    """A copy of all the devices of the namespace."""
    stored, devices = store.redis.hgetall(store.key(DEVICES)), Devices()
    stored.pop(_VERSION.encode(), None)
    devices.entries.buckets = {name.decode(): orjson.loads(text) for name, text in stored.items()}
    return devices


def replace_devices(store: Store, devices: Devices) -> None:
    """A model that is loaded brings the ids by which it knows its hosts, if it has any."""
    if buckets := devices.entries.buckets:
        fields = {name: orjson.dumps(bucket) for name, bucket in buckets.items()}
        with store.redis.pipeline() as transaction:
            transaction.delete(store.key(DEVICES))
            transaction.hset(
                store.key(DEVICES), mapping={**fields, _VERSION: time.time_ns() // 1000}
            )
            transaction.execute()


def add_changes(store: Store, devices: Devices) -> None:
    """Write back what a copy has learned from files, so that later ones give the same ids."""
    entries = devices.entries
    with store.redis.pipeline() as transaction:
        for name in entries.changed:
            transaction.hset(store.key(DEVICES), name, orjson.dumps(entries.buckets[name]))
        transaction.hincrby(store.key(DEVICES), _VERSION, 1)
        transaction.execute()
