import random
from types import SimpleNamespace

import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.delivery import blocks
from pipeline.bus.delivery.merging import LIVE_PATIENCE, PATIENCE, Holdback, message_times
from pipeline.bus.delivery.partitions import (
    DUMP_BYTES,
    BlockPartition,
    InputPartition,
    Journal,
    journal_writes,
)
from pipeline.bus.kafka.fetches import Fetched
from pipeline.bus.redis.store import Claim, Progress
from pipeline.bus.step import MESSAGE_TIME, Agent, Output
from pipeline.detector.alerting import Alerter
from pipeline.errors import RarepathError

NOW = 1e9


def rows(times):
    return pl.DataFrame({MESSAGE_TIME: times}, schema={MESSAGE_TIME: pl.Float64})


def times_in(frames):
    return [time for frame in frames for time in frame[MESSAGE_TIME]]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_merge_once_and_in_order_through_repeats_and_restarts(seed):
    chance = random.Random(seed)
    unsent = [[], [], []]
    for time in range(200):
        chance.choice(unsent).append(time)
    log = []
    while any(unsent):
        producer = chance.choice([index for index, left in enumerate(unsent) if left])
        count = chance.randint(1, 20)
        times, unsent[producer] = unsent[producer][:count], unsent[producer][count:]
        watermark = min((left[0] - 1 for left in unsent if left), default=200)
        [body] = blocks.split(rows(times))
        log.append(
            blocks.encode(blocks.Header("states", str(producer), [1, len(log), 0], watermark), body)
        )
        log += chance.choices(log, k=chance.randint(0, 1))

    agent, claim = Agent("states", print, merge=True), Claim("states:0", "", 0, Progress())
    owned, merged = BlockPartition(agent, 0, claim, []), []
    while claim.progress.first_unfinished < len(log):
        start, end = owned.position, min(len(log), owned.position + chance.randint(0, 6))
        messages = [SimpleNamespace(offset=at, value=log[at]) for at in range(start, end)]
        owned.add(Fetched(start, end, messages), NOW, Output())
        merged += owned.take(1 << 20, NOW).frames.get("states", [])
        claim.progress = owned.progress()
        if chance.random() < 0.3:
            owned = BlockPartition(agent, 0, claim, [])
    assert times_in(merged) == list(range(200))


@pytest.mark.parametrize(("watermark", "delay"), [(NOW - 1, LIVE_PATIENCE), (5, PATIENCE)])
def test_rows_are_held_for_a_bounded_time(watermark, delay):
    holdback = Holdback()
    holdback.add(0, rows([NOW]), watermark, NOW)
    assert not holdback.release(NOW + delay / 2, 1000)
    assert times_in(holdback.release(NOW + delay, 1000)) == [NOW]


def test_the_oldest_blocks_leave_when_room_runs_out():
    holdback = Holdback()
    for offset in range(5):
        holdback.add(offset, rows([offset]), None, NOW)
    assert times_in(holdback.release(NOW, room=16)) == [0, 1, 2]


def test_message_times_neither_go_back_nor_jump_ahead():
    messages = [SimpleNamespace(timestamp=ms) for ms in (-1, 5000, 3000, 2**62, 6000)]
    assert message_times(messages, latest=2, now=10).tolist() == [2, 5, 5, 5, 6]


@pytest.mark.parametrize(
    ("stamps", "behind", "expected"),
    [
        ([3, 4], False, [0, 0]),
        ([-9, 3, -7, 3, 4], False, [-9, -9, -7, 0, 0]),
        ([-9, 3], True, [-9, -9]),
    ],
)
def test_time_goes_on_for_a_producer_whose_clock_is_ahead(stamps, behind, expected):
    owned = InputPartition(
        Agent("connections", print), 0, Claim("connections:0", "", 0, Progress()), []
    )
    messages = [SimpleNamespace(timestamp=(NOW + ahead) * 1000, key=None) for ahead in stamps]
    owned.add(Fetched(0, len(messages), messages, behind=behind), NOW, Output())
    assert (owned.take(NOW, NOW).times - NOW).tolist() == expected


def test_a_journal_is_compacted_once_its_changes_are_twice_its_dump():
    state = SimpleNamespace(dump=lambda: b"d" * 13, changes=lambda: b"c" * 10, apply=len)
    journal = Journal("key", state, [b"d" * 13, b"c" * 10])
    written = [[write.argument for write in journal.writes()] for _ in range(4)]
    assert written == [[b"c" * 10], [None, b"d" * 13], [b"c" * 10], [b"c" * 10]]


def test_a_damaged_journal_is_named():
    with pytest.raises(RarepathError, match="state:flagged:0 in Redis is damaged"):
        Journal("state:flagged:0", Alerter(AlertSettings()), [Alerter(AlertSettings()).dump()[:-9]])


def test_large_dumps_take_turns():
    state = SimpleNamespace(dump=lambda: bytes(DUMP_BYTES), changes=lambda: b"c", apply=len)
    journals = [Journal(key, state, []) for key in "abc"]
    rounds = [journal_writes(journals) for _ in range(4)]
    dumped = [[write.key for write in writes if write.command == "DEL"] for writes in rounds]
    assert dumped == [["a"], ["b"], ["c"], []]
    assert all({write.key for write in writes} == set("abc") for writes in rounds)


def test_a_partition_that_has_caught_up_is_waited_for_until_its_messages_must_have_arrived():
    owned = InputPartition(
        Agent("connections", print), 0, Claim("connections:0", "", 0, Progress()), []
    )
    message = SimpleNamespace(offset=0, timestamp=(NOW - 1) * 1000, key=None, value=b"")
    owned.add(Fetched(0, 1, [message], behind=False), NOW, Output())
    assert owned.unkeyed
    owned.arrived_until = NOW - 2
    assert NOW - 1.001 < owned.horizon() < NOW - 1
    owned.arrived_until = NOW
    assert owned.horizon() == NOW
