import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import polars as pl
import pytest
from aiokafka.errors import NodeNotReadyError

from pipeline.bus.delivery import blocks
from pipeline.bus.delivery.merging import STRAGGLING
from pipeline.bus.delivery.runner import MESSAGES, BlockRunner, InputRunner
from pipeline.bus.kafka.fetches import Fetch, Fetched
from pipeline.bus.step import Agent
from pipeline.bus.topics import INPUT
from tests.bus.rig import eventually


async def group_offsets(topic, partitions):
    return dict.fromkeys(partitions, -1)


APP = SimpleNamespace(group_offsets=group_offsets, limit=blocks.MESSAGE_LIMIT)


def test_waiting_for_the_thread_does_not_count_as_waiting_for_stragglers(store):
    def fetch(messages, start):
        parts = {0: Fetched(start, 1, messages, behind=False), 1: Fetched(0, 0, behind=False)}
        return Fetch(frozenset(parts), parts)

    taken = []
    agent = Agent(INPUT, lambda batches, _: taken.extend(m for b in batches for m in b.messages))
    with ThreadPoolExecutor(1) as steps:
        runner = InputRunner(agent, store, APP, steps)
        unkeyed = SimpleNamespace(offset=0, timestamp=int(time.time() * 1000), key=None, value=b"")
        steps.submit(time.sleep, STRAGGLING + 0.1)
        asyncio.run(runner.handle(fetch([unkeyed], 0)))
        assert taken == []
        asyncio.run(runner.handle(fetch([], 1)))
        assert taken == [unkeyed]


def test_silent_partitions_leave_the_room_of_a_round_to_the_others(store):
    runner = InputRunner(Agent(INPUT, lambda *_: None), store, APP, None)
    message = SimpleNamespace(offset=0, timestamp=0, key=b"host", value=b"")
    parts = {0: Fetched(0, 1, [message], behind=False), 1: Fetched(0, 0, behind=False)}
    asyncio.run(runner.handle(Fetch(frozenset(parts), parts)))
    sizes = {partition: want.size for partition, want in runner.request().wants.items()}
    assert sizes == {0: MESSAGES.size, 1: MESSAGES.size // 2}


@pytest.mark.parametrize(
    ("took", "pause"), [(0.01, 0.04), (0.0225, 0.0525), (0.075, 0.025), (1, 0)]
)
def test_dear_live_rounds_come_up_to_half_as_often(store, monkeypatch, took, pause):
    runner = InputRunner(Agent(INPUT, lambda *_: None), store, APP, None)
    runner._fetched = 100.0
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: 100 + took)
        assert runner.request().pause == pytest.approx(pause)


def block_part(producer, watermark):
    header = blocks.Header("trajectories", producer, [1], watermark)
    [body] = blocks.split(pl.DataFrame({"n": [1]}))
    return Fetched(0, 1, [SimpleNamespace(offset=0, value=blocks.encode(header, body))])


def test_in_a_backlog_of_blocks_the_partition_that_is_ahead_waits(store):
    runner = BlockRunner(Agent("trajectories", lambda *_: None), store, APP, None)
    parts = {0: block_part("a", 20.0), 1: block_part("b", 10.0)}
    asyncio.run(runner.handle(Fetch(frozenset(parts), parts)))
    assert [want.size > 0 for want in runner.request().wants.values()] == [False, True]


class SlowKafka:
    """An app whose producer confirms nothing until it is told to."""

    limit, group_offsets = blocks.MESSAGE_LIMIT, staticmethod(group_offsets)

    def __init__(self):
        self.producer, self.sent, self.confirming = self, [], asyncio.Event()

    async def send(self, _topic, _key, value, *_):
        self.sent.append(value)
        return asyncio.ensure_future(self.confirming.wait())


def backlog_round(offset):
    message = SimpleNamespace(
        offset=offset, timestamp=offset + 1, key=b"host", value=b"%d" % offset
    )
    return Fetch(frozenset([0]), {0: Fetched(offset, offset + 1, [message], behind=True)})


def test_in_a_backlog_a_step_overlaps_the_last_sending_and_its_commit_does_not(store):
    seen = []

    def step(batches, output):
        seen.append(store.counters().get("read", 0))
        output.count(read=1)
        output.publish("alerts", [(None, batches[0].messages[0].value)])

    async def rounds():
        kafka = SlowKafka()
        runner = InputRunner(Agent(INPUT, step), store, kafka, None)
        await runner.handle(backlog_round(0))
        second = asyncio.create_task(runner.handle(backlog_round(1)))
        await asyncio.to_thread(eventually, lambda: len(seen) == 2)
        await asyncio.sleep(0.2)
        assert seen == [0, 1]  # it has read what the first round wrote
        assert (store.progress(INPUT, 0).offset, kafka.sent, runner.finished) == (1, [b"0"], {})
        kafka.confirming.set()
        await second
        await runner.finish()
        assert (kafka.sent, runner.finished) == ([b"0", b"1"], {0: 2})

    asyncio.run(rounds())
    assert store.counters()["read"] == 2


def test_no_step_follows_a_commit_that_was_refused_in_the_background(store):
    taken = []

    def step(batches, output):
        taken.append(batches[0].messages[0].offset)
        output.expect("sensor", b"" if taken[1:] else b"another")
        output.count(read=1)

    async def rounds():
        runner = InputRunner(Agent(INPUT, step), store, APP, None)
        for offset in (0, 1, 0):
            await runner.handle(backlog_round(offset))
        await runner.finish()

    asyncio.run(rounds())
    assert taken == [0, 0]
    assert store.counters()["read"] == store.progress(INPUT, 0).offset == 1


@pytest.mark.parametrize(
    ("share", "in_background", "held"), [(0.01, False, False), (1, False, True), (1, True, False)]
)
def test_a_large_round_takes_turns_with_other_large_work(store, share, in_background, held):
    lock, seen, fetch = threading.Lock(), [], backlog_round(0)
    agent = Agent(INPUT, lambda *_: seen.append(lock.locked()), in_background=in_background)
    fetch.parts[0].size, fetch.parts[0].behind = share * MESSAGES.size, False
    asyncio.run(InputRunner(agent, store, APP, None, large_work=lock).handle(fetch))
    assert (seen, lock.locked()) == ([held], False)


@pytest.mark.parametrize(
    ("options", "gathers_live", "gathers_a_backlog"),
    [
        ({}, False, True),
        ({"latency_sensitive": False}, True, True),
        ({"latency_sensitive": False, "in_background": True}, True, False),
    ],
    ids=["update", "score", "the learner"],
)
def test_an_agent_waits_for_a_fuller_round_only_if_nobody_waits_for_it(
    store, options, gathers_live, gathers_a_backlog
):
    batches = []
    agent = Agent("trajectories", lambda given, _: batches.extend(given), **options)
    runner = BlockRunner(agent, store, APP, None)
    assert bool(runner.request().gather) == gathers_live
    asyncio.run(runner.handle(Fetch(frozenset([0]), {0: block_part("a", time.time() - 60)})))
    assert bool(runner.request().gather) == gathers_a_backlog
    assert [batch.backlog for batch in batches] == [True]


def test_only_kafkas_errors_may_go_unheard(caplog):
    async def abandon():
        for error in (NodeNotReadyError(), ValueError()):
            asyncio.get_running_loop().create_future().set_exception(error)

    asyncio.run(abandon())
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]
