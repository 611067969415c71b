"""The fetcher against several brokers, which the real test servers do not have."""

import asyncio
import random
import struct
from types import SimpleNamespace

import pytest
from aiokafka import errors
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from pipeline.bus.kafka import fetcher
from pipeline.bus.kafka.fetches import MESSAGE_OVERHEAD, Request, Want
from pipeline.errors import RarepathError

FOR_EVER = 3600


class Brokers:
    """Stands in for an AIOKafkaClient. A broker with nothing to say waits as long as it may."""

    def __init__(self, leaders):
        self.leaders, self.known = leaders, dict(leaders)
        self.cluster = SimpleNamespace(leader_for_partition=lambda tp: self.known[tp.partition])
        self.batches = {partition: [] for partition in leaders}  # each with its end
        self.values = {partition: [] for partition in leaders}
        self.errors, self.requests = {}, 0

    def append(self, partition, values, codec=0):
        builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 20)
        for offset, value in enumerate(values):
            builder.append(offset, 0, None, value, [])
        batch, stored = builder.build(), self.values[partition]
        struct.pack_into(">q", batch, 0, len(stored))
        stored += values
        self.batches[partition].append((len(stored), bytes(batch)))

    async def bootstrap(self): ...

    async def add_topic(self, topic): ...

    def force_metadata_update(self):
        self.known = dict(self.leaders)

    async def send(self, broker, request):
        self.requests += 1
        [(topic, places)] = request.topics
        answers = [self._answer(broker, *place) for place in places]
        if not any(answer[1] or answer[-1] for answer in answers):
            await asyncio.sleep(request._max_wait_ms / 1000)
        return SimpleNamespace(API_VERSION=11, topics=[(topic, answers)])

    def _answer(self, broker, partition, offset, size):
        error = self.errors.get(partition, errors.NoError)
        if self.leaders[partition] != broker:
            error = errors.NotLeaderForPartitionError
        data = b"".join(batch for end, batch in self.batches[partition] if end > offset)
        end = len(self.values[partition])
        return partition, error.errno, end, end, 0, None, -1, b"" if error.errno else data[:size]


def reader(brokers):
    source = fetcher.Fetcher(brokers, "topic", None)

    async def fetch(offsets, size=1 << 20, wait=0.001, gather=0):
        wants = {partition: Want(offset, size) for partition, offset in offsets.items()}
        return await asyncio.wait_for(source.fetch(Request(wants, len, 0, wait, gather)), 60)

    return fetch


@pytest.mark.parametrize("seed", range(10))
def test_each_message_comes_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr(fetcher, "PARTITION_BYTES", 3000)  # so answers end within a batch
    monkeypatch.setattr(fetcher, "RETRY", 0.001)
    chance, brokers = random.Random(seed), Brokers(dict.fromkeys(range(5), 0))
    fetch, read = reader(brokers), {partition: [] for partition in range(5)}

    async def follow():
        for step in range(2000):
            if step < 40:
                values = [
                    chance.randbytes(chance.randrange(60)) for _ in range(chance.randint(1, 30))
                ]
                brokers.append(chance.randrange(5), values, codec=chance.choice((0, 1, 3)))
                brokers.leaders[chance.randrange(5)] = chance.randrange(3)
                del read[chance.randrange(5)][chance.randrange(200) :]  # as after a failed commit
            elif read == brokers.values:
                return
            size = chance.randint(1, 8000)
            owned = chance.sample(range(5), chance.randint(3, 5))
            for partition, part in (await fetch({p: len(read[p]) for p in owned}, size)).items():
                assert [m.offset for m in part.messages] == list(range(part.start, part.end))
                assert part.size < size + MESSAGE_OVERHEAD + 60
                read[partition] += (message.value for message in part.messages)

    asyncio.run(follow())
    assert read == brokers.values


def test_a_live_round_is_one_request_to_a_broker_and_a_silent_one_holds_up_none():
    brokers = Brokers({0: 0, 1: 0, 2: 1})
    fetch = reader(brokers)

    async def follow():
        for offset in range(5):
            brokers.append(0, [b"new"])
            parts = await fetch({0: offset, 1: 0, 2: 0}, wait=FOR_EVER)
            assert (parts[0].end, parts[0].behind, parts[1].behind) == (offset + 1, False, False)

    asyncio.run(follow())
    assert brokers.requests == 5 + 1


def test_a_late_answer_of_a_former_leader_repeats_nothing():
    class Delayed(Brokers):
        async def send(self, broker, request):
            answer = await super().send(broker, request)
            if broker == 0:
                await released.wait()
            return answer

    brokers, released = Delayed({0: 0}), asyncio.Event()
    fetch, read = reader(brokers), []
    for _ in range(3):
        brokers.append(0, [b"value"] * 3)

    async def follow():
        for step in range(5):
            read.extend(message.offset for message in (await fetch({0: len(read)}))[0].messages)
            brokers.leaders[0] = brokers.known[0] = 1
            if step == 2:
                released.set()

    asyncio.run(follow())
    assert read == list(range(9))


def test_a_refusal_or_a_damaged_batch_is_an_error():
    refusing, damaged = Brokers({0: 0}), Brokers({0: 0})
    refusing.errors[0] = errors.TopicAuthorizationFailedError
    damaged.append(0, [b"value"])
    damaged.batches[0] = [(1, damaged.batches[0][0][1].replace(b"value", b"VALUE"))]
    for brokers, name in ((refusing, "Read on the topic"), (damaged, "cannot read.*Corrupt")):
        with pytest.raises(RarepathError, match=name):
            asyncio.run(reader(brokers)({0: 0}))


def test_a_gathering_takes_what_follows_and_does_not_sit_out_a_silence_twice(monkeypatch):
    monkeypatch.setattr(fetcher, "GATHER_POLL", 0.01)
    silent = dict.fromkeys((1, 2, 3), 0)  # Their room keeps the round less than half full.
    brokers = Brokers({0: 0} | silent)
    brokers.append(0, [b"first"])
    fetch = reader(brokers)

    async def read():
        gathering = asyncio.create_task(fetch({0: 0} | silent, size=1000, gather=FOR_EVER))
        while not brokers.requests:
            await asyncio.sleep(0)
        brokers.append(0, [b"x" * 1000, b"beyond the room"])
        assert len((await gathering)[0].messages) == 2
        before = brokers.requests
        [last] = (await fetch({0: 2} | silent, size=1000, gather=FOR_EVER))[0].messages
        assert (last.value, brokers.requests - before) == (b"beyond the room", 1)

    asyncio.run(read())


def test_a_gathering_ends_once_it_has_half_a_round(monkeypatch):
    monkeypatch.setattr(fetcher, "LULL", FOR_EVER)
    brokers = Brokers({0: 0})
    brokers.append(0, [b"x" * 250] * 10)
    assert asyncio.run(reader(brokers)({0: 0}, size=10_000, gather=FOR_EVER))[0].end == 10


def test_a_round_takes_no_further_message_if_one_like_the_last_would_not_fit():
    brokers = Brokers({0: 0})
    brokers.append(0, [b"x" * 4000] * 5)
    assert asyncio.run(reader(brokers)({0: 0}, size=10_000))[0].end == 2


def test_a_marker_that_compaction_has_emptied_is_passed_over():
    brokers = Brokers({0: 0})
    brokers.append(0, [b"before"])
    # A batch's header: attributes (transactional, control), last offset delta, two times,
    # the producer's id, epoch and sequence, and the number of records.
    body = struct.pack(">hiqqqhii", 0x30, 0, 0, 0, 7, 0, -1, 0)
    empty = struct.pack(">qiibI", 1, len(body) + 9, 0, 2, calc_crc32c(body)) + body
    brokers.values[0].append(None)
    brokers.batches[0].append((2, empty))
    brokers.append(0, [b"after"])
    part = asyncio.run(reader(brokers)({0: 0}))[0]
    assert ([each.value for each in part.messages], part.end) == ([b"before", b"after"], 3)
