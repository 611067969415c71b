"""Setting up a namespace in Kafka and Redis, and seeing how far behind it is."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import RetriableError, TopicAlreadyExistsError
from kafka.protocol.consumer import IsolationLevel
from redis import Redis

from pipeline.bus.redis.store import (
    HOW_TO_RECOVER,
    NamespaceLayout,
    Progress,
    Store,
    read_layout,
    with_input_topic,
)
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import INPUT, PUBLIC, ROLE_OF, SINGLE, group_name, topic_name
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
    settings = with_input_topic(settings, known)
    _create_topics(admin, settings, known)
    known = known and upgrade(admin, Store(redis, settings, known))
    counts = partition_counts(admin, settings)
    layout = NamespaceLayout(
        epoch=max(time.time_ns() // 10**6, known.epoch + 1 if known else 0),
        input_topic=topic_name(settings, INPUT),
        partitions=known.partitions if known else {t: n for t, n in counts.items() if t != INPUT},
    )
    store = Store(redis, settings, layout)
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
    if ROLE_OF.keys() - {INPUT, *store.layout.partitions}:
        _create_topics(admin, store.settings, store.layout)
    counts = partition_counts(admin, store.settings)
    del counts[INPUT]
    store.upgrade(counts)
    for topic, used in store.layout.partitions.items():
        if counts.get(topic, 0) > used:
            log.warning("%s has gained partitions; only its first %d are used", topic, used)
    return store.layout


def partition_counts(admin: Any, settings: BusSettings) -> dict[str, int]:
    """Of each topic that an agent reads, as Kafka has them now."""
    names = {topic_name(settings, topic): topic for topic in (*ROLE_OF, *PUBLIC)}
    if missing := names.keys() - admin.list_topics():
        raise RarepathError(
            f"Kafka at {settings.kafka} has no topic {min(missing)!r}: run `rarepath init`"
        )
    described = admin.describe_topics([name for name in names if names[name] in ROLE_OF])
    return {names[topic["name"]]: len(topic["partitions"]) for topic in described}


def lag(admin: Any, store: Store) -> dict[str, int]:
    """Unfinished messages in each topic that an agent reads. All but the input's are blocks.

    An outbox that is yet to be sent counts as one. The topics are visited in the order of the
    flow, so a record that moves on meanwhile is met again.
    """
    counts = partition_counts(admin, store.settings)
    behind = dict.fromkeys(ROLE_OF, 0)
    for topic in behind:
        ends = _offsets(admin, store.settings, {topic: counts[topic]}, OffsetSpec.LATEST)
        stands = [(end, store.progress(*where)) for where, end in ends.items()]
        behind[topic] = sum(max(0, end - progress.first_unfinished) for end, progress in stands)
        if outboxes := {store.key(progress.outbox) for _, progress in stands if progress.outbox}:
            behind[topic] += store.redis.exists(*outboxes)
    return behind


def _check_durability(redis: Redis) -> None:
    server: Any = redis.info()
    if server.get("maxmemory") and server["maxmemory_policy"].startswith("allkeys"):
        raise RarepathError("this Redis evicts keys when full: set maxmemory-policy noeviction")
    if not server.get("aof_enabled"):
        log.warning("this Redis forgets commits when it restarts: set appendonly yes")


def _create_topics(admin: Any, settings: BusSettings, known: NamespaceLayout | None) -> None:
    usual = known.partitions["states"] if known else settings.partitions
    counts = dict.fromkeys((*ROLE_OF, *PUBLIC), usual) | dict.fromkeys(SINGLE, 1)
    counts |= {INPUT: settings.input_partitions} | (known.partitions if known else {})
    existing = admin.list_topics()
    if settings.input_topic and settings.input_topic not in existing:
        log.warning("there was no topic %r, so it is created, empty", settings.input_topic)
    missing = {
        name: {"num_partitions": count}
        for topic, count in counts.items()
        if (name := topic_name(settings, topic)) not in existing
    }
    if missing:
        with suppress(TopicAlreadyExistsError):  # another `init` got there first
            admin.create_topics(missing)
        admin.wait_for_topics(list(missing))


def _group_offsets(admin: Any, settings: BusSettings, counts: dict[str, int]) -> Offsets:
    found: Offsets = {}
    for topic, count in counts.items():
        group, name = group_name(settings, ROLE_OF[topic]), topic_name(settings, topic)
        asked = {group: [TopicPartition(name, partition) for partition in range(count)]}
        answer = _patiently(admin.list_group_offsets, asked)[group]
        found |= {(topic, tp.partition): at.offset for tp, at in answer.items() if at.offset >= 0}
    return found


def _start_offsets(admin: Any, settings: BusSettings, count: int, start: Start) -> Offsets:
    if start == "earliest":
        return {}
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
    found = admin.list_partition_offsets(dict.fromkeys(asked, which), IsolationLevel.READ_COMMITTED)
    return {asked[tp]: at.offset for tp, at in found.items() if at.offset >= 0}


def _patiently(call: Callable[[Any], Any], argument: Any) -> Any:
    """A broker that has just started needs a moment to find a group's coordinator."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(RetriableError):
            return call(argument)
        time.sleep(0.2)
    return call(argument)
