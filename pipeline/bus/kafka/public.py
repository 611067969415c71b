"""The public topics from outside: records in, and alerts out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from pipeline.alerts.published import Revision
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.metadata import message_limits, required
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import INPUT, topic_name
from pipeline.detector.tracking.entities import identify
from pipeline.records import native_lines

UNCONFIRMED = 5000  # After this many messages, wait for Kafka to confirm them.
BATCH_BYTES = 256 << 10

log = logging.getLogger(__name__)


def produce(settings: BusSettings, batches: Iterable[pl.DataFrame], home_net: Sequence[str]) -> int:
    """Send records, and return their number once Kafka has confirmed them all.

    The key is the entity, so a reply shares a partition with its request. It is sent as it was
    read, and `assign` turns it round.
    """
    topic, sent = topic_name(settings, INPUT), 0
    with kafka_client(settings) as admin:
        required(admin, settings, [topic])
        size = min(message_limits(admin, [topic])[topic] // 2, BATCH_BYTES)
    with kafka_client(settings, KafkaProducer, linger_ms=20, batch_size=size) as producer:
        for batch in batches:
            for part in batch.iter_slices(UNCONFIRMED):
                entities = identify(part, home_net)["entity"].cast(pl.Binary)
                receipts = [
                    producer.send(topic, line, key)
                    for key, line in zip(entities, native_lines(part), strict=True)
                ]
                producer.flush()
                for receipt in receipts:
                    receipt.get()
                sent += len(part)
    return sent


def read_alerts(settings: BusSettings, *, old: bool, new: bool) -> Iterator[list[Revision]]:
    """The revisions that are on the topic, those to come, or both. No consumer group is used."""
    topic = topic_name(settings, "alerts")
    with kafka_client(settings) as admin:
        places = [TopicPartition(topic, p) for p in required(admin, settings, [topic])[topic]]
    with kafka_client(settings, KafkaConsumer, auto_offset_reset="earliest") as consumer:
        consumer.assign(places)
        ends = consumer.end_offsets(places)
        for place, offset in (consumer.beginning_offsets(places) if old else ends).items():
            consumer.seek(place, offset)
        while new or any(consumer.position(place) < end for place, end in ends.items()):
            polled = [message for part in consumer.poll(500).values() for message in part]
            yield list(_revisions(sorted(polled, key=lambda message: message.timestamp)))


def _revisions(messages: list[Any]) -> Iterator[Revision]:
    for message in messages:
        try:
            yield Revision.parse(message.value or b"")
        except ValueError:
            log.warning("partition %d, offset %d holds no alert", message.partition, message.offset)
