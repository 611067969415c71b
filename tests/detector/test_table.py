import numpy as np
import pytest

from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.table import HashTable, stored_tables
from pipeline.keys import mix
from pipeline.signals.observations import Column

ALL = range(SHARDS)


VALUE = Column("value", "i8")


def table(rows=64, columns=(VALUE,)):
    return HashTable("test", columns, rows)


def carry(packed, target):
    for stored in stored_tables(memoryview(packed)):
        target.apply(stored)


def contents(table):
    rows = table.rows[table.rows["hits"] > 0]
    return sorted(zip(rows["key"].tolist(), rows["value"].tolist(), strict=True))


def filled(rows, numbers):
    rows.rows["value"][claim(rows, numbers, numbers % 3).slots] = numbers
    return rows


def claim(table, numbers, shard=0):
    shards = np.broadcast_to(shard, len(numbers)).astype(np.uint8)
    return table.claim(mix(np.uint64(numbers)), shards)


def test_it_is_a_dictionary_while_there_is_room():
    numbers = np.random.default_rng(0).integers(500, size=3000)
    _, slots, fresh = claim(table(4096), numbers)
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


def test_a_key_that_returns_after_its_eviction_is_noticed_and_then_kept():
    rows, key, shard = table(256), mix(np.uint64([1])), np.zeros(1, np.uint8)
    told = []
    for scan in np.arange(100, 20_100).reshape(-1, 500):  # two turns of the table
        claimed, returned = rows.claim_watching(key, shard)
        told.append((claimed.fresh[0], returned[0]))
        assert not rows.claim_watching(mix(np.uint64(scan)), np.repeat(shard, 500))[1].any()
    back = told.index((True, True))
    assert back < 5
    assert set(told[back + 1 :]) == {(False, False)}


@pytest.mark.parametrize("seed", range(4))
def test_a_journal_gives_the_same_rows_whatever_sizes_wrote_and_read_it(seed):
    """Workers come and go, so the table that writes changes is often not the one that dumped."""
    rng, live, journal, expected = np.random.default_rng(seed), table(512), [], {}
    for turn in range(30):
        numbers = rng.integers(300, size=40)
        live.rows["value"][claim(live, numbers, numbers % 3).slots] = turn
        expected |= dict.fromkeys(mix(np.uint64(numbers)).tolist(), turn)
        if rng.random() < 0.3:
            live = live.resized(rng.choice([512, 700]).item(), range(3))
        journal.append(live.changes(ALL))
        if rng.random() < 0.15:
            journal = [live.dump(ALL)]
        successor = table(rng.choice([512, 700]).item())
        carry(b"".join(journal), successor)
        assert contents(successor) == sorted(expected.items())
        live = successor if rng.random() < 0.3 else live


def test_a_copy_built_from_changes_goes_on_exactly_as_the_original():
    rng = np.random.default_rng(1)
    original, copy = table(), table()
    for _ in range(5):
        numbers = rng.integers(400, size=500)
        filled(original, numbers)
        carry(original.changes(ALL), copy)
    assert original.changes(ALL) == b""
    assert copy.dump(ALL) == original.dump(ALL)
    numbers = rng.integers(400, size=500)
    np.testing.assert_array_equal(*(claim(t, numbers, numbers % 3)[1:] for t in (original, copy)))


def test_clearing_a_shard_forgets_it_alone():
    rows = table()
    claim(rows, [1, 2], [0, 1])
    rows.clear(range(1))
    assert claim(rows, [1, 2], [0, 1]).fresh.tolist() == [True, False]


@pytest.mark.parametrize("rows_per_shard", [256, 1000, 4096])
def test_rows_are_found_again_under_other_columns_and_another_size(rows_per_shard):
    numbers = np.arange(150)
    old = filled(table(1000, [Column("gone", "f8"), VALUE]), numbers)
    new = table(rows_per_shard, [Column("added", "f4", (2,), default=7), Column("value", "f8")])
    carry(old.dump(ALL), new)
    rows, slots, fresh = claim(new, numbers, numbers % 3)
    assert not fresh.any()
    assert rows["value"][slots].tolist() == numbers.tolist()
    assert (rows["added"][slots] == 7).all()


def test_a_smaller_table_keeps_the_rows_that_were_used_last():
    numbers = np.arange(1500)
    old, new = filled(table(4096), numbers), table(64)
    carry(old.dump(ALL), new)
    rows, slots, fresh = claim(new, numbers[-30:], numbers[-30:] % 3)
    assert not fresh.any()
    assert rows["value"][slots].tolist() == numbers[-30:].tolist()
