"""Setting up a namespace in Kafka and Redis, and upgrading one of an earlier release."""

import logging
import time
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import (
    GroupAuthorizationFailedError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
)
from kafka.protocol.consumer import IsolationLevel
from redis import Redis, ResponseError

from pipeline.bus.kafka.connections import denied
from pipeline.bus.kafka.metadata import leaders, patiently, required
from pipeline.bus.redis.store import (
    HOW_TO_RECOVER,
    NamespaceLayout,
    Progress,
    Store,
    read_layout,
    with_input_topic,
)
from pipeline.bus.settings import MAX_PARTITIONS, BusSettings
from pipeline.bus.topics import HISTORY, INPUT, PUBLIC, ROLE_OF, SINGLE, group_name, topic_name
from pipeline.errors import RarepathError

Start = Literal["earliest", "latest"] | datetime
Offsets = dict[tuple[str, int], int]  # by the topic's short name and the partition

log = logging.getLogger(__name__)


def initialise(
    admin: Any,
    redis: Redis,
    settings: BusSettings,
    start: Start = "earliest",
    recover: bool = False,
) -> Store:
    """Create what is missing. Safe to repeat: `start` matters only where nothing was read yet.

    If Redis was emptied, reading goes on from the consumer groups' offsets. If it is an older
    copy, it does so only with `recover`.
    """
    _check_durability(redis)
    known = read_layout(redis, settings)
    corrected = known is not None and _corrects_input(redis, settings, known)
    if not corrected:
        settings = with_input_topic(settings, known)
    _create_topics(admin, settings, known)
    counts = partition_counts(admin, settings)
    layout = NamespaceLayout(
        epoch=max(time.time_ns() // 10**6, known.epoch + 1 if known else 0),
        input_topic=topic_name(settings, INPUT),
        partitions=known.partitions if known else {t: n for t, n in counts.items() if t != INPUT},
    )
    store = Store(redis, settings, layout)
    if corrected:
        stood = [p for p in range(MAX_PARTITIONS) if store.progress(INPUT, p) != Progress()]
        offsets = {(INPUT, partition): 0 for partition in stood}
        offsets |= _start_offsets(admin, settings, counts[INPUT], start)
        store.begin_epoch({where: Progress(offset) for where, offset in offsets.items()})
        return store
    reached = _group_offsets(admin, settings, counts)
    if known is None:
        if reached:
            log.warning("Redis is empty, so reading goes on where the consumer groups left off")
        offsets = _offsets(admin, settings, counts, OffsetSpec.EARLIEST)
        offsets |= _start_offsets(admin, settings, counts[INPUT], start) | reached
        store.begin_epoch({where: Progress(offset) for where, offset in offsets.items()})
        return store
    moves = {
        where: replace(progress, offset=offset, held={}, outbox=None)
        for where, offset in reached.items()
        if offset > (progress := store.progress(*where)).offset
    }
    if not moves:
        return Store(redis, settings, known)
    if not recover:
        raise RarepathError(f"Redis is an older copy: Kafka was read further. {HOW_TO_RECOVER}")
    store.begin_epoch(moves)
    return store


def upgrade(admin: Any, store: Store) -> NamespaceLayout:
    """Migrate a namespace of an earlier release, and add the topics that it lacks."""
    lacks_history = store.settings.publish_history and not leaders(
        admin, [topic_name(store.settings, HISTORY)]
    )
    if lacks_history or ROLE_OF.keys() - {INPUT, *store.layout.partitions}:
        _create_topics(admin, store.settings, store.layout)
    counts = partition_counts(admin, store.settings)
    del counts[INPUT]
    store.upgrade(counts)
    for topic, used in store.layout.partitions.items():
        if counts.get(topic, 0) > used:
            log.warning("%s has gained partitions; only its first %d are used", topic, used)
    return store.layout


def partition_counts(admin: Any, settings: BusSettings) -> dict[str, int]:
    """How many partitions Kafka has now for each topic that an agent reads."""
    found = required(admin, settings, [topic_name(settings, t) for t in (*ROLE_OF, *PUBLIC)])
    return {topic: len(found[topic_name(settings, topic)]) for topic in ROLE_OF}


def _corrects_input(redis: Redis, settings: BusSettings, known: NamespaceLayout) -> bool:
    """Whether another input topic is named. It may be until a record has been read."""
    if settings.input_topic in (None, known.input_topic):
        return False
    if Store(redis, with_input_topic(settings, known), known).counters().get("read"):
        raise RarepathError(
            f"namespace {settings.namespace!r} has read records of the topic "
            f"{known.input_topic!r}: for {settings.input_topic!r}, use another namespace"
        )
    return True


def _check_durability(redis: Redis) -> None:
    try:
        server: Any = redis.info()
    except ResponseError:
        log.warning(
            "this Redis does not answer INFO, so see for yourself that it has appendonly yes and "
            "maxmemory-policy noeviction"
        )
        return
    if server.get("maxmemory") and server["maxmemory_policy"].startswith("allkeys"):
        raise RarepathError("this Redis evicts keys when full: set maxmemory-policy noeviction")
    if not server.get("aof_enabled"):
        log.warning("this Redis forgets commits when it restarts: set appendonly yes")


def _create_topics(admin: Any, settings: BusSettings, known: NamespaceLayout | None) -> None:
    usual = known.partitions["states"] if known else settings.partitions
    counts = dict.fromkeys((*ROLE_OF, *PUBLIC), usual) | dict.fromkeys(SINGLE, 1)
    counts |= {HISTORY: 1} if settings.publish_history else {}
    counts |= {INPUT: settings.input_partitions} | (known.partitions if known else {})
    existing = leaders(admin, (topic_name(settings, topic) for topic in counts))
    if settings.input_topic not in (None, f"{settings.namespace}.{INPUT}", *existing):
        raise RarepathError(
            f"Kafka at {settings.kafka} has no topic {settings.input_topic!r}: "
            "correct --input-topic, or create the topic first"
        )
    missing = {
        name: {"num_partitions": count}
        for topic, count in counts.items()
        if (name := topic_name(settings, topic)) not in existing
    }
    if missing:
        try:
            patiently(admin.create_topics, missing)
        except TopicAlreadyExistsError:
            pass  # another `init` got there first
        except TopicAuthorizationFailedError:
            raise denied(f"Create on the topics {', '.join(missing)}") from None
        admin.wait_for_topics(list(missing))


def _group_offsets(admin: Any, settings: BusSettings, counts: dict[str, int]) -> Offsets:
    found: Offsets = {}
    for topic, count in counts.items():
        group, name = group_name(settings, ROLE_OF[topic]), topic_name(settings, topic)
        asked = {group: [TopicPartition(name, partition) for partition in range(count)]}
        try:
            answer = patiently(admin.list_group_offsets, asked)[group]
        except GroupAuthorizationFailedError:
            raise denied(f"Describe on the group {group}") from None
        found |= {(topic, tp.partition): at.offset for tp, at in answer.items() if at.offset >= 0}
    return found


def _start_offsets(admin: Any, settings: BusSettings, count: int, start: Start) -> Offsets:
    if start == "earliest":
        return _offsets(admin, settings, {INPUT: count}, OffsetSpec.EARLIEST)
    ends = _offsets(admin, settings, {INPUT: count}, OffsetSpec.LATEST)
    if start == "latest":
        return ends
    return ends | _offsets(admin, settings, {INPUT: count}, max(0, int(start.timestamp() * 1000)))


def _offsets(admin: Any, settings: BusSettings, counts: dict[str, int], which: int) -> Offsets:
    asked = {
        TopicPartition(topic_name(settings, topic), partition): (topic, partition)
        for topic, count in counts.items()
        for partition in range(count)
    }
    found = patiently(
        admin.list_partition_offsets, dict.fromkeys(asked, which), IsolationLevel.READ_COMMITTED
    )
    return {asked[tp]: at.offset for tp, at in found.items() if at.offset >= 0}
