"""How far behind a namespace's agents are, and which partitions have no leader."""

from typing import Any

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.protocol.consumer import IsolationLevel

from pipeline.bus.kafka.metadata import leaders, patiently, required
from pipeline.bus.redis.store import (
    Store,
)
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import PUBLIC, ROLE_OF, topic_name


def lag(admin: Any, store: Store) -> dict[str, int]:
    """Unfinished messages in each topic that an agent reads. All but the input's are blocks.

    An outbox that is yet to be sent counts as one, and so does a partition with no leader, whose
    end nobody knows. The topics are visited in the order of the flow, so a record that moves on
    meanwhile is met again.
    """
    behind = {}
    for topic in ROLE_OF:
        ends = patiently(_ends, admin, store.settings, topic)
        stands = [(end, store.progress(topic, partition)) for partition, end in ends.items()]
        behind[topic] = sum(
            1 if end is None else max(0, end - progress.first_unfinished)
            for end, progress in stands
        )
        if outboxes := {store.key(progress.outbox) for _, progress in stands if progress.outbox}:
            behind[topic] += store.redis.exists(*outboxes)
    return behind


def leaderless(admin: Any, settings: BusSettings) -> dict[str, int]:
    """The topics that have partitions with no leader, and how many."""
    found = leaders(admin, (topic_name(settings, topic) for topic in (*ROLE_OF, *PUBLIC)))
    return {name: count for name, own in found.items() if (count := [*own.values()].count(-1))}


def _ends(admin: Any, settings: BusSettings, topic: str) -> dict[int, int | None]:
    name = topic_name(settings, topic)
    led_by = required(admin, settings, [name])[name]
    asked = {TopicPartition(name, p): OffsetSpec.LATEST for p in led_by if led_by[p] != -1}
    found = admin.list_partition_offsets(asked, IsolationLevel.READ_COMMITTED)
    return dict.fromkeys(led_by) | {place.partition: at.offset for place, at in found.items()}
