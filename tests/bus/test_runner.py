"""The toy pipeline on real Kafka and Redis, through faults."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from pipeline.bus.delivery.runner import IDLE_WAIT
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.metadata import message_limits
from pipeline.bus.operations.namespace import initialise
from pipeline.bus.redis.store import Store
from pipeline.errors import RarepathError
from tests.bus.faulty import POINTS


def scores(toy):
    with kafka_client(toy.settings, KafkaConsumer) as consumer:
        tps = [TopicPartition(f"{toy.settings.namespace}.scores", p) for p in range(3)]
        consumer.assign(tps)
        consumer.seek_to_beginning()
        count, found = sum(consumer.end_offsets(tps).values()), []
        while len(found) < count:
            found += (m for messages in consumer.poll(200).values() for m in messages)
    return [(orjson.loads(message.value)["n"], int(message.key)) for message in found]


def test_a_kill_at_each_step_of_a_commit_changes_no_count(toy):
    def kill_in_turn(role):
        for point in POINTS:
            assert toy.start(role, "--die", point).wait(60) == -signal.SIGKILL
        toy.start(role)

    with ThreadPoolExecutor() as pool, toy.streaming():
        list(pool.map(kill_in_turn, ("assign", "update")))
    toy.assert_exact()
    assert set(scores(toy)) == {divmod(index, toy.ENTITIES) for index in range(toy.sent)}


def test_workers_join_pause_and_leave(toy):
    with toy.streaming():
        zombie = toy.start("assign,update", "--die", "pause")
        zombie.says("pausing")
        first = toy.start("assign,update")
        toy.until(toy.counted)
        zombie.send_signal(signal.SIGCONT)
        zombie.says("another worker has taken over")
        first.terminate()
        assert first.wait(30) == 0
    toy.assert_exact()
    assert sorted(scores(toy)) == [divmod(index, toy.ENTITIES) for index in range(toy.sent)]


def test_a_later_release_adds_an_agent_and_its_topic_to_a_live_namespace(toy):
    toy.send(100)
    toy.start("assign")
    earlier = toy.start("update")
    toy.assert_exact()
    toy.start("update,audit").says("update is running")
    earlier.terminate()
    assert earlier.wait(30) == 0
    toy.send(60)
    toy.until(lambda: toy.store.counters().get("audited", 0) >= 60)
    toy.assert_exact(audited=60)
    assert Store(toy.store.redis, toy.settings).layout.partitions["audit"] == 3


def test_an_unkeyed_backlog_is_merged_by_message_time(toy):
    """Two workers share the input, in rounds so small that they would drift far apart."""
    marks, workers, earlier = toy.store.key("marks"), [], set()

    def caught_up():
        """Each worker has said so of its own partitions, and will not say it again."""
        shown = toy.store.redis.hvals(marks)
        return [mark[:3] for mark in set(shown) - earlier] == [b"inf"] * len(workers)

    for _ in "ab":
        workers.append(
            toy.start("assign", "--set", "delivery.runner.MESSAGES.size=60000", session=8)
        )
        toy.until(caught_up)
        earlier.update(toy.store.redis.hvals(marks))
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)
    time.sleep(2 * IDLE_WAIT)  # or a waiting request would take the first few for all there are
    chance, start = random.Random(1), int(time.time() - 3600) * 1000
    toy.send(
        4000,
        lambda index: {
            "partition": chance.choices(range(4), (1, 1, 6, 1))[0],
            "timestamp_ms": start + index,
        },
    )
    # As when both had started on the backlog: a worker that seems caught up is not waited for.
    toy.store.redis.hset(marks, mapping=dict.fromkeys(range(4), f"0 {time.time()}"))
    for worker in workers:
        worker.send_signal(signal.SIGCONT)
    toy.start(
        "update", "--set", "delivery.runner.BLOCKS.size=2000"
    )  # or one fetch would hold it all
    toy.assert_exact()


def test_workers_wait_for_servers_that_are_away_or_full(toy, services, redis):
    toy.send(100)
    worker = toy.start("assign,update")
    toy.assert_exact()
    toy.until(lambda: redis.get(toy.store.key("tick")))

    redis.config_set("maxmemory", 1)
    try:
        toy.send(100)
        worker.says("maxmemory")
        assert toy.store.counters()["read"] == 100
    finally:
        redis.config_set("maxmemory", 0)
    toy.assert_exact()

    services.down()
    try:
        worker.says("waits for Kafka")
        worker.says("Connection")
    finally:
        services.up()
    redis.connection_pool.disconnect()
    toy.send(100)
    toy.assert_exact()
    worker.says(f"Kafka at {toy.settings.kafka} is back")


def test_blocks_follow_the_topics_limit_even_those_of_an_outbox(toy, admin):
    worker = toy.start("assign")
    worker.says("assign is running")
    for topic in ("states", "scores"):
        name = f"{toy.settings.namespace}.{topic}"
        admin.alter_configs([ConfigResource("TOPIC", name, {"max.message.bytes": "4000"})])
        toy.until(lambda: message_limits(admin, [name]) == {name: 4000})  # noqa: B023
    worker.send_signal(signal.SIGSTOP)  # so that it finds a large round
    toy.send(6000)
    worker.send_signal(signal.SIGCONT)
    worker.fails_with("takes smaller messages")
    toy.send(3000)
    toy.start("assign,update")
    toy.assert_exact()


def test_a_redis_that_went_back_or_was_emptied_stops_the_worker(toy, admin, redis, settings):
    def keys():
        return redis.keys(toy.store.key("*"))

    toy.send(100)
    worker = toy.start("assign,update")
    toy.assert_exact()
    copy = {key: redis.dump(key) for key in keys()}
    toy.send(100)
    toy.assert_exact()
    with redis.pipeline() as restoring:
        for key, value in copy.items():
            restoring.restore(key, 0, value, replace=True)
        restoring.execute()
    worker.fails_with("older copy")
    toy.start("assign").fails_with("older copy")
    with pytest.raises(RarepathError, match="--recover"):
        initialise(admin, redis, settings)

    initialise(admin, redis, settings, recover=True)
    toy.send(60)
    worker = toy.start("assign,update")
    toy.until(lambda: toy.counted() == 160)
    redis.delete(*keys())
    worker.fails_with("was emptied")
    assert not keys()


def test_retention_transactions_strays_and_added_partitions(toy, admin, settings):
    with kafka_client(settings, KafkaProducer) as producer:
        for _ in range(7):
            producer.send(toy.topic, b"0 0", partition=0)
        producer.send(f"{settings.namespace}.states", b"no block", partition=0)
        producer.flush()
    admin.delete_records({TopicPartition(toy.topic, 0): 7})
    with kafka_client(settings, KafkaProducer, transactional_id=settings.namespace) as producer:
        producer.init_transactions()
        for value, end in (
            (b"1 99", producer.abort_transaction),
            (b"1 0", producer.commit_transaction),
        ):
            producer.begin_transaction()
            producer.send(toy.topic, value, partition=1).get()
            end()
    worker = toy.start("assign,update")
    toy.until(toy.counted)
    admin.create_partitions({toy.topic: 5})
    toy.until(lambda: len(admin.describe_topics([toy.topic])[0]["partitions"]) == 5)
    toy.send(1, lambda _: {"partition": 4})
    toy.until(lambda: toy.counted() == 2)
    expected = {"read": 2, "counted": 2, "lost_messages": 7, "unreadable_blocks": 1}
    assert toy.store.counters() == expected
    assert "retention removed offsets 0 to 6" in worker.said
    assert toy.store.progress("connections", 1).offset == 4  # past both transactions' markers

    toy.send(1, lambda _: {"value": b"breaks the step", "partition": 2})
    assert worker.wait(30) == 1
    assert "at partition@offset 2@0" in worker.said
    assert toy.store.counters() == expected


def test_a_worker_that_cannot_join_its_group_stops(toy):
    # The broker refuses a session this short, on every try.
    worker = toy.start("assign", "--set", "operations.worker.STUCK_SECONDS=1", session=0.5)
    worker.fails_with("could not join its consumer group")


def test_a_topic_that_was_deleted_or_made_anew_is_noticed(toy, admin):
    toy.send(100)
    worker = toy.start("assign")
    toy.until(lambda: toy.store.counters().get("read") == 100)
    admin.delete_topics([toy.topic])
    worker.says("has no topic")
    admin.create_topics({toy.topic: {"num_partitions": 4}})
    worker.fails_with("created anew")
