import math
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer
from redis import ResponseError

from pipeline.bus.delivery.merging import IN_TRANSIT, LEAD, Pacer
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.operations.lag import lag
from pipeline.bus.operations.namespace import initialise
from pipeline.bus.operations.status import status
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import VERSION, FencedError, Progress, Store, Write
from pipeline.errors import RarepathError

ADD = Write("HINCRBY", "counters", {"read": "5"})


def just_before(mark):
    return math.nextafter(mark, 0)


def test_a_commit_repeated_after_a_lost_answer_applies_once(store):
    claim, _ = store.claim("states", 0)
    for attempt in (replace(claim), claim):
        store.commit(
            [(attempt, Progress(2**53 + 1))], [ADD, Write("RPUSH", "state:states:0", b"\0")]
        )
    claim, journal = store.claim("states", 0)
    assert (claim.progress.offset, journal, store.counters()) == (2**53 + 1, [b"\0"], {"read": 5})


def test_a_commit_that_cannot_be_whole_writes_nothing(store):
    claims = [store.claim("states", partition)[0] for partition in (0, 1)]
    moves = [(claim, Progress(9)) for claim in claims]
    store.redis.set(store.key("taken"), "text")
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        store.commit(moves, [ADD, ADD._replace(key="taken")])
    store.claim("states", 1)
    with pytest.raises(FencedError):
        store.commit(moves, [ADD])
    assert (store.counters(), store.progress("states", 0).offset) == ({}, 0)


def test_a_namespace_must_be_known_and_agreed(admin, redis, settings):
    with pytest.raises(RarepathError, match="rarepath init"):
        Store(redis, settings)
    store = initialise(admin, redis, settings)
    assert initialise(admin, redis, settings.model_copy(update={"partitions": 9})).layout == (
        store.layout
    )
    with pytest.raises(RarepathError, match="reads the topic"):
        Store(redis, settings.model_copy(update={"input_topic": "other"}))
    redis.hset(store.key("layout"), "version", VERSION + 1)
    with pytest.raises(RarepathError, match="upgrade"):
        Store(redis, settings)


def test_reading_starts_where_init_was_told(services, admin, redis, settings):
    topic = f"{settings.namespace}-zeek"
    admin.create_topics({topic: {"num_partitions": 2}}, wait_for_metadata=True)
    now = int(datetime.now(UTC).timestamp())
    with kafka_client(settings, KafkaProducer) as producer:
        for age in (30, 20, 10):
            producer.send(topic, b"{}", partition=0, timestamp_ms=(now - age) * 1000).get()
    between = datetime.fromtimestamp(now - 25, UTC)
    for start, unread in (("earliest", 3), ("latest", 0), (between, 2)):
        own = services.settings(input_topic=topic, partitions=1)
        assert lag(admin, initialise(admin, redis, own, start))["connections"] == unread


def test_a_wrong_input_topic_is_refused_or_can_be_corrected(services, admin, redis, settings):
    def init(topic):
        own = services.settings(namespace=settings.namespace, input_topic=topic, partitions=1)
        return initialise(admin, redis, own)

    typo, wrong, right = (f"{settings.namespace}-{name}" for name in ("zeke", "syslog", "zeek"))
    admin.create_topics({t: {"num_partitions": 1} for t in (wrong, right)}, wait_for_metadata=True)
    with pytest.raises(RarepathError, match=f"has no topic '{typo}'"):
        init(typo)
    assert not [topic for topic in admin.list_topics() if topic.startswith(f"{typo[:-5]}.")]
    assert typo not in admin.list_topics()

    store = init(wrong)
    rejected = Write("HINCRBY", "counters", {"rejected": "7"})
    store.commit([(store.claim("connections", 0)[0], Progress(7))], [rejected])
    store = init(right)
    assert status(admin, init(None), Models(store))["input_topic"] == right
    assert store.progress("connections", 0).offset == 0
    store.commit([(store.claim("connections", 0)[0], Progress(5))], [ADD])
    with pytest.raises(RarepathError, match="has read records"):
        init(wrong)


def test_a_worker_runs_only_a_few_rounds_ahead_of_another(store):
    fast, slow = Pacer(store), Pacer(store)
    slow.show([1], 10.0)
    watermarks = [
        fast.watermark([0], 19.0 + step, 20.0 + step, time.time()) for step in range(LEAD + 1)
    ]
    assert watermarks == [just_before(10)] * LEAD + [None]
    slow.show([1], math.inf)
    assert fast.watermark([0], 23.0, 30.0, time.time()) == just_before(30)


def test_only_a_worker_that_reads_the_whole_topic_does_not_wait_for_messages_in_transit(store):
    pacer, now = Pacer(store), time.time()

    def watermark(fetched_until):
        return pacer.watermark([0, 1], 0.0, math.inf, now, fetched_until)

    pacer.show([0, 1], math.inf)
    assert watermark(now - IN_TRANSIT / 2) == just_before(now - IN_TRANSIT / 2)
    assert watermark(now - 60) == just_before(now - IN_TRANSIT)  # a partition is silent
    Pacer(store).show([2], math.inf)
    assert watermark(now - IN_TRANSIT / 2) == just_before(now - IN_TRANSIT)


def test_workers_that_fall_behind_together_do_not_wait_for_each_other(store):
    first, second = Pacer(store), Pacer(store)
    for _ in range(LEAD):
        assert first.watermark([0], 1.0, math.inf, time.time()) and second.watermark(
            [1], 1.0, math.inf, time.time()
        )
    first.show([0], 10.0)
    second.show([1], 11.0)
    assert second.watermark([1], 11.0, 21.0, time.time()) is None
    assert first.watermark([0], 10.0, 20.0, time.time()) == just_before(11)
