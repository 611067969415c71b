"""What a commit has to send, in a form that any worker can send again."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.delivery import blocks
from pipeline.bus.delivery.frames import reordered
from pipeline.bus.step import Output
from pipeline.bus.topics import HISTORY, PUBLIC, TOPIC_OF

SCHEMA = pl.Schema(
    {"topic": pl.String(), "partition": pl.Int32(), "key": pl.Binary(), "value": pl.Binary()}
)

log = logging.getLogger(__name__)


class OutgoingMessage(NamedTuple):
    topic: str
    partition: int | None  # None for a public message, whose key decides
    key: bytes | None
    value: bytes

    @property
    def size(self) -> int:
        return len(self.value) + len(self.key or b"")


def encode_output(
    output: Output,
    partitions: Mapping[str, int],
    producer: str,
    commit: tuple[int, int],
    watermark: float | None,
    limit: int = blocks.MESSAGE_LIMIT,
) -> list[OutgoingMessage]:
    """Turn a step's frames into numbered blocks. What no broker would take is counted instead."""
    messages: list[OutgoingMessage] = []
    for block_type, sent in output.frames.items():
        topic = TOPIC_OF.get(block_type, block_type)
        count = 1 if topic == HISTORY else partitions[topic]
        for partition, bodies in _bodies(sent, count, limit).items():
            for body in bodies:
                last = body is bodies[-1]  # the watermark holds only once all have arrived
                number = [*commit, len(messages)]
                header = blocks.Header(block_type, producer, number, watermark if last else None)
                messages.append(
                    OutgoingMessage(topic, partition, None, blocks.encode(header, body))
                )
    messages += (OutgoingMessage(topic, None, key, value) for topic, key, value in output.messages)
    if unknown := {topic for topic, _, _ in output.messages}.difference(PUBLIC):
        raise ValueError(f"not public topics: {unknown}")
    fitting = [message for message in messages if message.size <= limit]
    if oversized := len(messages) - len(fitting):
        log.error("%s: dropped %d rows or messages too large for Kafka", producer, oversized)
        output.count(oversized=oversized)
    return fitting


def _bodies(
    sent: list[tuple[pl.DataFrame, Integers]], count: int, limit: int
) -> dict[int, list[blocks.Body]]:
    bodies: dict[int, list[blocks.Body]] = {}
    for _, alike in groupby(sent, key=lambda pair: pair[0].dtypes):
        frames, shards = zip(*alike, strict=True)
        frame, places = pl.concat(frames), np.concatenate(shards) % count
        frame, sizes = reordered(frame, np.argsort(places, kind="stable")), np.bincount(places)
        for partition in np.flatnonzero(sizes).tolist():
            rows = frame.slice(sizes[:partition].sum(), sizes[partition])
            bodies.setdefault(partition, []).extend(blocks.split(rows, limit))
    return bodies


def cut_to(messages: list[OutgoingMessage], limit: int) -> Iterator[OutgoingMessage]:
    """Cut up blocks that were made for a higher limit. A piece's number extends its block's."""
    for message in messages:
        if message.size <= limit or message.partition is None:
            yield message
            continue
        whole, frame = blocks.decode(message.topic, message.value)
        bodies = list(blocks.split(frame, limit))
        for place, body in enumerate(bodies):
            watermark = whole.watermark if body is bodies[-1] else None
            header = replace(whole, number=[*whole.number, place], watermark=watermark)
            yield message._replace(value=blocks.encode(header, body))


def ordered_batches(messages: list[OutgoingMessage]) -> Iterator[list[OutgoingMessage]]:
    """Groups of messages that may travel together, each after the last has arrived.

    A block that overtook an earlier one in its partition would have that one dropped as seen.
    """
    places: dict[tuple[str, int], int] = {}
    grouped: dict[int, list[OutgoingMessage]] = {}
    for message in messages:
        place = 0
        if message.partition is not None:
            where = (message.topic, message.partition)
            place = places[where] = places.get(where, -1) + 1
        grouped.setdefault(place, []).append(message)
    yield from grouped.values()


def pack(messages: list[OutgoingMessage]) -> bytes:
    frame = pl.DataFrame(list(zip(*messages, strict=True)) or None, SCHEMA, orient="col")
    return frame.write_ipc_stream(None).getvalue()  # blocks are compressed already


def unpack(data: bytes) -> list[OutgoingMessage]:
    return [OutgoingMessage(*row) for row in blocks.unpack(data).iter_rows()]
