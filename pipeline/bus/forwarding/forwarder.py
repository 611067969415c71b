"""One destination's reader of the alerts topic. It commits an offset only after delivery.

Each destination has a consumer group of its own. So one that is away holds up no other, and two
processes with different destinations do not split the alerts between them.
"""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError
from redis import RedisError

from pipeline.alerts.published import Revision
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.metadata import required
from pipeline.bus.outage import Outage
from pipeline.bus.redis.connection import can_pass
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import group_name, topic_name
from pipeline.destinations.delivery import Delivery
from pipeline.destinations.destination import Unavailable

SESSION_MS = 10_000  # until Kafka gives a killed forwarder's partitions away
ANSWER_MS = 5000
POLL_MS = 500
LAG_SECONDS = 5.0  # between looks at the topic's end, which also show that Kafka answers
REASSIGNED = (CommitFailedError, RebalanceInProgressError)

Messages = dict[TopicPartition, list[Any]]

log = logging.getLogger(__name__)


class Forwarder:
    def __init__(self, settings: BusSettings, delivery: Delivery) -> None:
        self.delivery = delivery
        self.counts = Counter(retries=0, unreadable=0, lost=0)
        self.lag, self.joined = 0, False
        self._settings, self._topic = settings, topic_name(settings, "alerts")
        self._group = group_name(settings, f"forward.{delivery.route.name}")
        self._finished: dict[TopicPartition, int] = {}  # the offset after what is done with
        self._uncommitted: set[TopicPartition] = set()
        outage = partial(Outage, "the forwarder")
        self._destination = outage(str(delivery.route))
        self._kafka, self._redis = outage("Kafka"), outage("Redis")

    def problems(self) -> list[str]:
        outages = (self._destination, self._kafka, self._redis)
        return [problem for outage in outages if (problem := outage.problem)]

    def run(self, old: bool, stopping: threading.Event) -> None:
        """Without `old`, a destination that has no position yet begins at the topic's end."""
        with kafka_client(
            self._settings,
            KafkaConsumer,
            group_id=self._group,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="earliest",
            session_timeout_ms=SESSION_MS,
            request_timeout_ms=SESSION_MS + ANSWER_MS,
            reconnect_backoff_max_ms=ANSWER_MS,
        ) as consumer:
            self._place_group(consumer, old)
            consumer.subscribe([self._topic])
            log.info("forwarding %s to %s", self._topic, self.delivery.route)
            self._follow(consumer, stopping)

    def _place_group(self, consumer: Any, old: bool) -> None:
        with kafka_client(self._settings) as admin:
            partitions = required(admin, self._settings, [self._topic])[self._topic]
        places = [TopicPartition(self._topic, partition) for partition in partitions]
        if all(consumer.committed(place) is None for place in places):
            starts = (consumer.beginning_offsets if old else consumer.end_offsets)(places)
            with suppress(*REASSIGNED):  # another forwarder got there first
                consumer.commit({place: OffsetAndMetadata(at) for place, at in starts.items()})

    def _follow(self, consumer: Any, stopping: threading.Event) -> None:
        looked = 0.0
        while not stopping.is_set():
            try:
                polled = consumer.poll(POLL_MS, max_records=self.delivery.batch)
                if polled and not self._deliver_or_rewind(consumer, polled, stopping):
                    self.counts["retries"] += 1
                    stopping.wait(self.delivery.pause())
                self.joined |= consumer.group_metadata().generation_id > 0
                self._commit(consumer)
                if time.monotonic() - looked >= LAG_SECONDS:
                    self._measure_lag(consumer)
                    looked = time.monotonic()
                    self._kafka.end()
            except KafkaError as error:
                if not error.retriable:
                    raise
                self._kafka.begin(type(error).__name__)
                stopping.wait(POLL_MS / 1000)

    def _deliver_or_rewind(
        self, consumer: Any, polled: Messages, stopping: threading.Event
    ) -> bool:
        """Whether the messages are done with. If not, the next poll has them again."""
        done = False
        try:
            for place, messages in polled.items():
                self._note_loss(consumer, place, messages[0].offset)
            done = self._deliver([each for part in polled.values() for each in part], stopping)
        finally:
            for place, messages in polled.items():
                if done:
                    self._finished[place] = messages[-1].offset + 1
                    self._uncommitted.add(place)
                elif place in consumer.assignment():
                    consumer.seek(place, messages[0].offset)
        return done

    def _deliver(self, messages: list[Any], stopping: threading.Event) -> bool:
        revisions, unreadable = [], []
        for message in messages:
            try:
                revisions.append(Revision.parse(message.value))
            except ValueError:
                unreadable.append(message)
        try:
            if not self.delivery.deliver(revisions, stopping):
                return False
        except Unavailable as reason:
            if not str(self._destination.problem).endswith(str(reason)):
                self._destination.problem = None  # so that a new reason is said too
            self._destination.begin(reason)
            return False
        except RedisError as error:
            if not can_pass(error):
                raise
            self._redis.begin(error)
            return False
        self._destination.end()
        self._redis.end()
        for message in unreadable:
            log.error("partition %d, offset %d holds no alert", message.partition, message.offset)
        self.counts["unreadable"] += len(unreadable)
        return True

    def _note_loss(self, consumer: Any, place: TopicPartition, offset: int) -> None:
        if offset == self._finished.get(place):
            return
        committed = consumer.committed(place, timeout_ms=ANSWER_MS)  # perhaps by another forwarder
        expected = max(offset if committed is None else committed, self._finished.get(place, 0))
        if offset > expected:
            self.counts["lost"] += offset - expected
            log.error(
                "retention removed offsets %d to %d of partition %d before %s had them",
                *(expected, offset - 1, place.partition, self.delivery.route),
            )
        self._finished[place] = offset

    def _commit(self, consumer: Any) -> None:
        self._uncommitted &= consumer.assignment()
        if self._uncommitted:
            offsets = {at: OffsetAndMetadata(self._finished[at]) for at in self._uncommitted}
            # Then the partitions' next owner delivers these again, and the history drops repeats.
            with suppress(*REASSIGNED):
                consumer.commit(offsets, ANSWER_MS)
            self._uncommitted.clear()

    def _measure_lag(self, consumer: Any) -> None:
        """Count the revisions that wait on the partitions that this process owns."""
        owned = consumer.assignment()
        # With none, the answer still shows that Kafka is there.
        ends = consumer.end_offsets(list(owned) or [TopicPartition(self._topic, 0)], ANSWER_MS)
        positions = {place: consumer.position(place, ANSWER_MS) for place in owned}
        self.lag = sum(max(0, ends[p] - at) for p, at in positions.items() if at is not None)
        if not owned:
            self._destination.end()
