import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from pipeline.bus.delivery.merging import STRAGGLING
from pipeline.bus.delivery.runner import MESSAGES, InputRunner
from pipeline.bus.kafka.fetches import Fetch, Fetched
from pipeline.bus.step import Agent
from pipeline.bus.topics import INPUT


async def group_offsets(topic, partitions):
    return dict.fromkeys(partitions, -1)


def test_waiting_for_the_thread_does_not_count_as_waiting_for_stragglers(store):
    def fetch(messages, start):
        parts = {0: Fetched(start, 1, messages, behind=False), 1: Fetched(0, 0, behind=False)}
        return Fetch(frozenset(parts), parts)

    taken = []
    agent = Agent(INPUT, lambda batches, _: taken.extend(m for b in batches for m in b.messages))
    with ThreadPoolExecutor(1) as steps:
        runner = InputRunner(agent, store, SimpleNamespace(group_offsets=group_offsets), steps)
        unkeyed = SimpleNamespace(offset=0, timestamp=int(time.time() * 1000), key=None, value=b"")
        steps.submit(time.sleep, STRAGGLING + 0.1)
        asyncio.run(runner.handle(fetch([unkeyed], 0)))
        assert taken == []
        asyncio.run(runner.handle(fetch([], 1)))
        assert taken == [unkeyed]


def test_silent_partitions_leave_the_room_of_a_round_to_the_others(store):
    runner = InputRunner(
        Agent(INPUT, lambda *_: None), store, SimpleNamespace(group_offsets=group_offsets), None
    )
    message = SimpleNamespace(offset=0, timestamp=0, key=b"host", value=b"")
    parts = {0: Fetched(0, 1, [message], behind=False), 1: Fetched(0, 0, behind=False)}
    asyncio.run(runner.handle(Fetch(frozenset(parts), parts)))
    sizes = {partition: want.size for partition, want in runner.request().wants.items()}
    assert sizes == {0: MESSAGES.size, 1: MESSAGES.size // 2}
