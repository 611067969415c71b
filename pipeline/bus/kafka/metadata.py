"""What Kafka says about topics, asked so that one broker's absence does not matter."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kafka.admin import ConfigResource
from kafka.errors import (
    KafkaError,
    TopicAuthorizationFailedError,
    UnknownBrokerIdError,
    UnknownTopicOrPartitionError,
)

from pipeline.bus.kafka.connections import denied
from pipeline.bus.settings import BusSettings
from pipeline.errors import RarepathError

PATIENCE = 30.0  # seconds; a dead broker is named as a leader for about ten
DEFAULT_MESSAGE_BYTES = 1 << 20  # a broker's max.message.bytes

T = TypeVar("T")
log = logging.getLogger(__name__)


def patiently(call: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Try again while a broker has just started or died. kafka-python does not."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call(*arguments, **options)
        except KafkaError as error:
            # A broker that has come back is unknown until the client next asks for them all.
            can_pass = error.retriable or isinstance(error, UnknownBrokerIdError)
            if not can_pass or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def leaders(admin: Any, names: Iterable[str]) -> dict[str, dict[int, int]]:
    """For those of the topics that exist: the broker that leads each partition, or -1."""
    found = {}
    for topic in patiently(admin.describe_topics, list(names)):
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            raise denied(f"Describe on the topic {topic['name']}")
        if topic["error_code"] != UnknownTopicOrPartitionError.errno:
            found[topic["name"]] = {
                each["partition_index"]: each["leader_id"] for each in topic["partitions"]
            }
    return found


def required(admin: Any, settings: BusSettings, names: list[str]) -> dict[str, dict[int, int]]:
    """The leaders of topics that must exist. A missing topic is an error."""
    found = leaders(admin, names)
    if missing := set(names) - found.keys():
        raise RarepathError(
            f"Kafka at {settings.kafka} has no topic {min(missing)!r}: run `rarepath init`"
        )
    return found


def message_limits(admin: Any, names: Iterable[str]) -> dict[str, int]:
    """The bytes that each topic takes in one batch of messages."""
    setting, limits = "max.message.bytes", dict.fromkeys(names, DEFAULT_MESSAGE_BYTES)
    asked = [ConfigResource("TOPIC", name, [setting]) for name in limits]
    configs = patiently(admin.describe_configs, asked, config_filter="all")["topic"]
    if hidden := [name for name in limits if not configs[name]]:
        log.warning("without DescribeConfigs on %s, its %s is taken as 1 MiB", hidden[0], setting)
    return limits | {name: int(configs[name][setting]["value"]) for name in limits if configs[name]}
