"""What a commit has to send, in a form that any worker can send again."""

import logging
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.delivery import blocks
from pipeline.bus.step import Output
from pipeline.bus.topics import PUBLIC

SCHEMA = pl.Schema(
    {"topic": pl.String(), "partition": pl.Int32(), "key": pl.Binary(), "value": pl.Binary()}
)

log = logging.getLogger(__name__)


class OutgoingMessage(NamedTuple):
    topic: str
    partition: int | None  # None for a public message, whose key decides
    key: bytes | None
    value: bytes


def encode_output(
    output: Output,
    partitions: Mapping[str, int],
    producer: str,
    commit: tuple[int, int],
    watermark: float | None,
) -> list[OutgoingMessage]:
    """Turn a step's frames into numbered blocks. What no broker would take is counted instead."""
    letters: list[OutgoingMessage] = []
    for topic, sent in output.frames.items():
        for partition, bodies in _bodies(sent, partitions[topic]).items():
            for body in bodies:
                last = body is bodies[-1]  # the watermark holds only once all have arrived
                header = blocks.Header(
                    producer, (*commit, len(letters)), watermark if last else None
                )
                letters.append(OutgoingMessage(topic, partition, None, blocks.encode(header, body)))
    letters += (OutgoingMessage(topic, None, key, value) for topic, key, value in output.messages)
    if unknown := {topic for topic, _, _ in output.messages}.difference(PUBLIC):
        raise ValueError(f"not public topics: {unknown}")
    fitting = [
        letter
        for letter in letters
        if len(letter.value) + len(letter.key or b"") <= blocks.MESSAGE_LIMIT
    ]
    if oversized := len(letters) - len(fitting):
        log.error("%s: dropped %d rows or messages too large for Kafka", producer, oversized)
        output.count(oversized=oversized)
    return fitting


def _bodies(sent: list[tuple[pl.DataFrame, Integers]], count: int) -> dict[int, list[blocks.Body]]:
    bodies: dict[int, list[blocks.Body]] = {}
    for _, alike in groupby(sent, key=lambda pair: len(sent) > 1 and pair[0].schema):
        frames, shards = zip(*alike, strict=True)
        frame, places = pl.concat(frames), np.concatenate(shards) % count
        if np.ptp(places):
            frame = frame[np.argsort(places, kind="stable")]
        sizes = np.bincount(places)
        for partition in np.flatnonzero(sizes).tolist():
            rows = frame.slice(sizes[:partition].sum(), sizes[partition])
            bodies.setdefault(partition, []).extend(blocks.split(rows))
    return bodies


def ordered_batches(letters: list[OutgoingMessage]) -> Iterator[list[OutgoingMessage]]:
    """Groups of letters that may travel together, each after the last has arrived.

    A block that overtook an earlier one in its partition would have that one dropped as seen.
    """
    places: dict[tuple[str, int], int] = {}
    grouped: dict[int, list[OutgoingMessage]] = {}
    for letter in letters:
        place = 0
        if letter.partition is not None:
            where = (letter.topic, letter.partition)
            place = places[where] = places.get(where, -1) + 1
        grouped.setdefault(place, []).append(letter)
    yield from grouped.values()


def pack(letters: list[OutgoingMessage]) -> bytes:
    frame = pl.DataFrame(list(zip(*letters, strict=True)), SCHEMA, orient="col")
    return frame.write_ipc_stream(None).getvalue()  # blocks are compressed already


def unpack(data: bytes) -> list[OutgoingMessage]:
    return [OutgoingMessage(*row) for row in blocks.unpack(data).iter_rows()]
