"""A block carries many records between agents: a header, then a compressed Arrow IPC stream."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import lz4.frame
import orjson
import polars as pl

from pipeline.bus.delivery.migrations import STEPS
from pipeline.errors import RarepathError

VERSION = len(STEPS) + 1
MAGIC = b"RPB"
LZ4_MAGIC = b"\x04\x22\x4d\x18"
# magic, version, bytes of the frame in memory, bytes of the header, CRC-32 of header and frame
PREFIX = struct.Struct("<3sBQHI")
MESSAGE_LIMIT = 950_000  # bytes, on a topic that takes more too
FRAMING = 500  # bytes at most that a header adds to a body, or Kafka to a message
SHRINKS_TO = 0.5  # A guess at the compression, so that a large frame is not packed twice.


class NotABlockError(ValueError):
    """Something else has written to an internal topic."""


@dataclass(frozen=True)
class Header:
    type: str  # see pipeline.bus.agents.block_types
    producer: str  # the topic and partition whose commit holds the block
    number: list[int]  # epoch, commit, place in the commit; rises for each producer
    watermark: float | None = None  # see pipeline.bus.delivery.merging


@dataclass(frozen=True)
class Body:
    data: bytes
    size: int  # in memory


def pack(frame: pl.DataFrame) -> bytes:
    """Arrow would compress each column by itself, which makes a small frame larger and slower."""
    packed: bytes = lz4.frame.compress(frame.write_ipc_stream(None).getbuffer())
    return packed


def unpack(data: bytes) -> pl.DataFrame:
    """Read what `pack` wrote, or a plain Arrow stream, as outboxes and earlier blocks are."""
    stream = lz4.frame.decompress(data) if data.startswith(LZ4_MAGIC) else data
    return pl.read_ipc_stream(io.BytesIO(stream))


def split(frame: pl.DataFrame, limit: int = MESSAGE_LIMIT) -> Iterator[Body]:
    """Cut a frame, in order, into bodies that fit a message. Only a single row may not fit."""
    size, room = int(frame.estimated_size()), limit - FRAMING
    length = size * SHRINKS_TO
    if length <= room or frame.height == 1:
        length = len(data := pack(frame))
        if length <= room or frame.height == 1:
            yield Body(data, size)
            return
    for piece in frame.iter_slices(max(1, int(frame.height * 0.8 * room / length))):
        yield from split(piece, limit)


def encode(header: Header, body: Body) -> bytes:
    text = orjson.dumps(header)
    rest = text + body.data
    return PREFIX.pack(MAGIC, VERSION, body.size, len(text), zlib.crc32(rest)) + rest


def decode(topic: str, message: bytes | None) -> tuple[Header, pl.DataFrame]:
    if not message or len(message) < PREFIX.size or not message.startswith(MAGIC):
        raise NotABlockError("it does not begin as a block does")
    _, version, _, length, checksum = PREFIX.unpack_from(message)
    if version > VERSION:
        raise RarepathError(
            f"a block has format {version}, and this rarepath reads up to {VERSION}: "
            "upgrade this worker"
        )
    rest = message[PREFIX.size :]
    if zlib.crc32(rest) != checksum:  # Polars would read a frame that is cut short
        raise NotABlockError("it is damaged")
    fields, frame = orjson.loads(rest[:length]), unpack(rest[length:])
    for step in STEPS[version - 1 :]:
        frame = step(topic, fields, frame)
    return Header(**fields), frame


def is_repeat(header: Header, seen: list[int] | None) -> bool:
    """`seen` numbers the last block of the same producer.

    A piece has been seen too if its whole block has: see `outbox.cut_to`.
    """
    return bool(seen and header.number[: len(seen)] <= seen)


def size_in_memory(message: bytes) -> int:
    """What the block will take once decoded. A flood compresses a hundredfold."""
    if len(message) < PREFIX.size or not message.startswith(MAGIC):
        return len(message)
    return max(len(message), int(PREFIX.unpack_from(message)[2]))
