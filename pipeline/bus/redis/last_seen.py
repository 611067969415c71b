"""When each partition and each named sensor was last heard from. A dead sensor has no lag."""

import time
from collections.abc import Mapping
from heapq import nlargest

import orjson
import polars as pl

from pipeline.bus.redis.store import Store
from pipeline.bus.step import MESSAGE_TIME, Output

LAST_SEEN = "heard"  # a hash: for each partition, the message time of its last record
# A hash: for each partition, the times of sensors by name, as JSON. Only its owner writes each.
OBSERVERS = "observers"
MAX_OBSERVERS = 256  # in one entry; the most recent stay
RETIRED = 7 * 86_400.0  # seconds of silence, after which a sensor is no longer listed


def note_last_seen(
    store: Store, records: pl.DataFrame, observers: Mapping[str, float], output: Output
) -> None:
    """`records` are in the order of their times."""
    latest = dict(records.group_by("partition").agg(pl.last(MESSAGE_TIME)).iter_rows())
    output.put(LAST_SEEN, {str(partition): str(at) for partition, at in latest.items()})
    if observers:
        field = str(min(latest))
        known = orjson.loads(store.redis.hget(store.key(OBSERVERS), field) or b"{}")
        known |= {name: max(at, known.get(name, at)) for name, at in observers.items()}
        kept = {name: known[name] for name in nlargest(MAX_OBSERVERS, known, key=known.get)}
        output.put(OBSERVERS, {field: orjson.dumps(kept).decode()})


def partition_ages(store: Store) -> dict[str, float]:
    heard = store.redis.hgetall(store.key(LAST_SEEN))
    return {key.decode(): _age(float(heard[key])) for key in sorted(heard, key=int)}


def observer_ages(store: Store) -> dict[str, float]:
    entries = map(orjson.loads, store.redis.hvals(store.key(OBSERVERS)))
    latest = dict(sorted(pair for entry in entries for pair in entry.items()))
    return {name: age for name, at in latest.items() if (age := _age(at)) < RETIRED}


def _age(at: float) -> float:
    return max(0.0, round(time.time() - at, 1))
