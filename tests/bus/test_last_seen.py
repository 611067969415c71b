import time

import polars as pl
import pytest

from pipeline.bus.redis import last_seen
from pipeline.bus.step import MESSAGE_TIME, Output


def hear(store, partition, **ages):
    now, output = time.time(), Output()
    records = pl.DataFrame({"partition": [partition], MESSAGE_TIME: [now]})
    last_seen.note_last_seen(
        store, records, {name: now - age for name, age in ages.items()}, output
    )
    for key, fields in output.fields.items():
        store.redis.hset(store.key(key), mapping=fields)


def test_a_sensor_is_as_old_as_its_last_record_on_any_partition(store):
    hear(store, 0, dead=5000, moved=3000, retired=last_seen.RETIRED + 1)
    hear(store, 0, dead=6000, alive=0)
    hear(store, 1, moved=100)
    expected = {"alive": 0, "dead": 5000, "moved": 100}
    assert last_seen.observer_ages(store) == pytest.approx(expected, abs=50)
    assert list(last_seen.partition_ages(store)) == ["0", "1"]


def test_only_the_most_recent_names_are_kept(store):
    hear(store, 0, **{f"pod{age}": age for age in range(1000)})
    assert last_seen.observer_ages(store).keys() == {f"pod{age}" for age in range(256)}
