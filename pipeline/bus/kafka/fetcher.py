"""Reads a topic when its agent asks, from the offsets that the agent names.

A consumer fetches ahead by itself. What it holds when a round ends is a round old, and asking
again and again for fresher records costs more than the round. Here a live round is one request.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from pipeline.bus.kafka.connections import denied
from pipeline.bus.kafka.fetches import MESSAGE_OVERHEAD, Fetched, Request
from pipeline.errors import RarepathError

PARTITION_BYTES, ANSWER_BYTES = 1 << 20, 4 << 20  # in one answer, as Kafka stores them
SPARE = 0.25  # room that is not worth filling, as a share of what was fetched
ENOUGH = 0.5  # the share of a full round at which a gathering ends
# In seconds.
GRACE = 0.005  # for the other brokers, once one has answered
PARTIAL_WAIT = 0.02  # at a broker, for a request that would keep other partitions waiting
GATHER_POLL, LULL = 0.1, 0.2  # between the requests of a gathering; the silence that ends it
SLOW_ANSWER = 0.3  # to a request that does not wait; it then serves a later round
RETRY = 0.1
FATAL = (
    errors.CorruptRecordException,
    errors.UnsupportedCodecError,
)

Bounds = Callable[[int], Awaitable[tuple[int, int] | None]]  # a partition's first offset and end


class _Records(PartitionRecords):  # type: ignore[misc]
    def _consumer_record(self, tp: TopicPartition, record: Any) -> Any:
        return record  # wrapping it would cost more than decoding it

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction may leave a marker's batch empty, which aiokafka takes for an error."""
        marker = next(batch, None)
        return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


@dataclass
class _Cursor:
    offset: int  # where the next message to hand over stands
    unread: _Records | None = None  # compressed batches are opened as they are taken
    end: int | None = None  # the partition's end, at the last answer
    out_of_range: bool = False


class Fetcher:
    """`client` is an AIOKafkaClient of its own: a waiting request holds up its connection."""

    def __init__(self, client: Any, topic: str, bounds: Bounds) -> None:
        self._client, self._topic, self._bounds = client, topic, bounds
        self._connected = False
        self._cursors: dict[int, _Cursor] = {}
        self._asking: dict[int, asyncio.Task[None]] = {}  # by broker
        self._grown_at = 0.0  # when a partition was last seen to have grown

    async def fetch(self, request: Request) -> dict[int, Fetched]:
        parts = {p: Fetched(want.offset, want.offset) for p, want in request.wants.items()}
        known = {
            p: c for p, c in self._cursors.items() if p in parts and c.offset == parts[p].start
        }
        self._cursors = {p: known.get(p) or _Cursor(part.start) for p, part in parts.items()}
        await asyncio.sleep(request.pause)
        try:
            if await self._fill(request, parts, request.wait):
                until = time.monotonic() + request.gather
                while _is_meagre(request, parts) and (left := self._gathering_left(until)) > 0:
                    await asyncio.sleep(min(left, GATHER_POLL))
                    await self._fill(request, parts, 0)
        except FATAL as error:
            raise RarepathError(f"cannot read the topic {self._topic}: {error!r}") from None
        for partition, part in parts.items():
            if self._cursors[partition].out_of_range and part.end == part.start:
                await self._skip_lost(partition, part)
        return parts

    async def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await self._client.close()

    def _gathering_left(self, until: float) -> float:
        return min(until, self._grown_at + LULL) - time.monotonic()

    async def _fill(self, request: Request, parts: dict[int, Fetched], wait: float) -> bool:
        """Add what Kafka has, while there is room. Returns whether it had anything."""
        found = self._take(request, parts)
        wanted = _with_room(request, parts)
        if not (found or wanted):
            await asyncio.sleep(min(wait, PARTIAL_WAIT if parts else wait))
        while wanted:
            await self._ask(wanted, 0 if found else wait)
            if not self._take(request, parts):
                break
            found, wanted = True, [p for p in _with_room(request, parts) if parts[p].behind]
        return found

    def _take(self, request: Request, parts: dict[int, Fetched]) -> bool:
        found = False
        for partition, part in parts.items():
            cursor, want = self._cursors[partition], request.wants[partition]
            if (unread := cursor.unread) and part.room(want) > 0:
                keep, weigh, room = part.messages.append, request.weigh, want.size
                size, last = part.size, part.last_size
                for message in unread._records_iterator:
                    keep(message)
                    size += (last := MESSAGE_OVERHEAD + weigh(message.value or b""))
                    if size + last >= room:
                        break
                else:
                    cursor.unread = None
                found |= unread.next_fetch_offset > part.end
                part.size, part.last_size = size, last
                part.end = cursor.offset = max(unread.next_fetch_offset, part.end)
            part.behind = cursor.end is None or cursor.offset < cursor.end
        return found

    async def _ask(self, partitions: list[int], wait: float) -> None:
        """Ask each leader that is not being asked. A slow one's answer serves a later round."""
        self._collect()
        if len(partitions) < len(self._cursors):
            wait = min(wait, PARTIAL_WAIT)
        asked = []
        for broker, own in (await self._leaders(partitions)).items():
            if broker not in self._asking:
                self._asking[broker] = asyncio.create_task(self._request(broker, own, wait))
                asked.append(self._asking[broker])
        if not self._asking:
            await asyncio.sleep(RETRY)
        elif wait:
            _, late = await asyncio.wait(
                self._asking.values(), timeout=wait + RETRY, return_when=asyncio.FIRST_COMPLETED
            )
            if late:
                await asyncio.wait(late, timeout=GRACE)
        elif asked:
            await asyncio.wait(asked, timeout=SLOW_ANSWER)
        self._collect()

    def _collect(self) -> None:
        for broker in [broker for broker, task in self._asking.items() if task.done()]:
            self._asking.pop(broker).result()

    async def _leaders(self, partitions: Iterable[int]) -> dict[int, list[int]]:
        leaders: dict[int, list[int]] = defaultdict(list)
        if not self._connected:
            try:
                await self._client.bootstrap()
            except errors.KafkaError:
                return leaders  # the worker's watch says so
            self._connected = True
            await self._client.add_topic(self._topic)
        for partition in partitions:
            broker = self._client.cluster.leader_for_partition(
                TopicPartition(self._topic, partition)
            )
            if broker is None or broker < 0:
                self._client.force_metadata_update()
            elif self._cursors[partition].unread is None:
                leaders[broker].append(partition)
        return leaders

    async def _request(self, broker: int, partitions: list[int], wait: float) -> None:
        # Only the first partition is sure of an answer, so each takes its turn at being first.
        random.shuffle(partitions)
        cursors = {p: cursor for p in partitions if (cursor := self._cursors.get(p))}
        offsets = {p: cursor.offset for p, cursor in cursors.items()}
        places = [(p, offset, PARTITION_BYTES) for p, offset in offsets.items()]
        request = FetchRequest(
            round(wait * 1000), 1, ANSWER_BYTES, READ_COMMITTED, [(self._topic, places)]
        )
        try:
            response = await self._client.send(broker, request)
        except errors.KafkaError:
            served = [False]
        else:
            answers = {answer[0]: answer for _, own in response.topics for answer in own}
            # A former leader may answer after the new one, with messages that were handed over.
            served = [
                cursors[p].offset != offsets[p]
                or self._note(cursors[p], each, response.API_VERSION)
                for p, each in answers.items()
            ]
        if not served or not all(served):
            self._client.force_metadata_update()
            await asyncio.sleep(RETRY)

    def _note(self, cursor: _Cursor, answer: tuple[Any, ...], version: int) -> bool:
        """Returns whether the broker has served the partition."""
        partition, code, _, end, *_, data = answer
        cursor.out_of_range = code == errors.OffsetOutOfRangeError.errno
        if code:
            if code == errors.TopicAuthorizationFailedError.errno:
                raise denied(f"Read on the topic {self._topic}")
            if issubclass(error := errors.for_code(code), FATAL):
                raise error
            return False
        if end != cursor.end:
            self._grown_at = time.monotonic()
        cursor.end, batches = end, MemoryRecords(data or b"")
        if batches.has_next():
            place = TopicPartition(self._topic, partition)
            aborted = answer[-3 if version >= 11 else -2]
            cursor.unread = _Records(
                place, batches, aborted, cursor.offset, None, None, True, READ_COMMITTED
            )
        return True

    async def _skip_lost(self, partition: int, part: Fetched) -> None:
        first, end = await self._bounds(partition) or (part.start, part.start)
        if part.start < first:
            part.end, part.lost = first, first - part.start
        elif part.start > end:
            raise RarepathError(
                f"partition {partition} of {self._topic} ends at offset {end}, but was read "
                f"to {part.start}: Kafka lost data, or the topic was created anew. "
                "Run `rarepath init` with a new namespace"
            )


def _is_meagre(request: Request, parts: dict[int, Fetched]) -> bool:
    """Whether so little was fetched that it is worth waiting for more."""
    room = sum(want.size for want in request.wants.values())
    return sum(p.size for p in parts.values()) < ENOUGH * room and bool(_with_room(request, parts))


def _with_room(request: Request, parts: dict[int, Fetched]) -> list[int]:
    """The partitions that have room, if together they have enough."""
    rooms = {p: room for p, part in parts.items() if (room := part.room(request.wants[p])) > 0}
    return [*rooms] if sum(rooms.values()) > SPARE * sum(p.size for p in parts.values()) else []
