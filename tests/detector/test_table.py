import numpy as np

from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.table import Table
from pipeline.keys import mix

ALL = range(SHARDS)


def table(rows=64):
    return Table([("value", "i8")], rows)


def claim(table, numbers, shard=0):
    shards = np.broadcast_to(shard, len(numbers)).astype(np.uint8)
    return table.claim(mix(np.uint64(numbers)), shards)


def test_it_is_a_dictionary_while_there_is_room():
    numbers = np.random.default_rng(0).integers(500, size=3000)
    slots, fresh = claim(table(4096), numbers)
    rows = {}
    for number, slot, new in zip(numbers, slots, fresh, strict=True):
        assert new == (number not in rows)
        assert rows.setdefault(number, slot) == slot
    assert len(set(rows.values())) == len(rows)


def test_a_key_in_use_outlives_a_scan_and_other_shards_are_untouched():
    rows = table()
    claim(rows, [1], shard=1)
    claim(rows, [2] * 8)
    for scan in np.arange(100, 20_100).reshape(-1, 200):
        claim(rows, scan)
        assert not claim(rows, [2]).fresh[0]
    assert not claim(rows, [1], shard=1).fresh[0]
    assert claim(rows, [100]).fresh[0]


def test_a_copy_built_from_changes_goes_on_exactly_as_the_original():
    rng = np.random.default_rng(1)
    original, copy = table(), table()
    for _ in range(5):
        numbers = rng.integers(400, size=500)
        original.rows["value"][claim(original, numbers, numbers % 3).slots] = numbers
        copy.apply(original.changes(ALL))
    assert original.changes(ALL) == b""
    assert copy.dump(ALL) == original.dump(ALL)
    numbers = rng.integers(400, size=500)
    np.testing.assert_array_equal(*(claim(t, numbers, numbers % 3) for t in (original, copy)))


def test_clearing_a_shard_forgets_it_alone():
    rows = table()
    claim(rows, [1, 2], [0, 1])
    rows.clear(range(1))
    assert claim(rows, [1, 2], [0, 1]).fresh.tolist() == [True, False]
