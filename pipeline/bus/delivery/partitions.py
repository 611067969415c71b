"""One partition in the hands of one worker: its claim, its state and its unread input."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl
from redis import RedisError

from pipeline.bus.delivery import blocks
from pipeline.bus.delivery.merging import LIVE, PATIENCE, Holdback, message_times
from pipeline.bus.kafka.fetches import Fetched
from pipeline.bus.redis.store import Claim, Progress, Write
from pipeline.bus.step import Agent, Batch, Message, Output, State
from pipeline.errors import RarepathError

MIN_FETCH_WEIGHT = 100  # messages
RECENT = 4.0  # seconds after its last block for which a backlog is taken to go on
# A new dump is due when the changes are this many times the last dump's size. With less, dumps
# would be half of all that Redis logs.
CHANGES_A_DUMP = 2
DUMP_BYTES = 2 << 20  # Once a round has dumped this much, the other dumps wait.

log = logging.getLogger(__name__)


class Journal:
    """A state as Redis holds it: a dump, then changes until they far outweigh it."""

    def __init__(self, key: str, state: State, entries: list[bytes]) -> None:
        self._key, self._state = key, state
        try:
            for entry in entries:
                state.apply(entry)
        except (RarepathError, RedisError, MemoryError):
            raise
        except Exception as error:  # each decoder has errors of its own
            raise RarepathError(
                f"the namespace's key {key} in Redis is damaged ({error!r:.200}). Put it back, or "
                "delete it to go on without what it held"
            ) from error
        self.room = CHANGES_A_DUMP * len(entries[0]) - sum(map(len, entries[1:])) if entries else 0

    def writes(self, may_dump: bool = True) -> list[Write]:
        changes = self._state.changes()
        if changes == b"":
            return []
        if changes and (len(changes) < self.room or not may_dump):
            self.room -= len(changes)
            return [Write("RPUSH", self._key, changes)]
        dump = self._state.dump()
        self.room = CHANGES_A_DUMP * len(dump)
        return [Write("DEL", self._key), Write("RPUSH", self._key, dump)]


def journal_writes(journals: Iterable[Journal]) -> list[Write]:
    """Partitions fill at the same pace, and all their dumps at once would double the memory."""
    writes: list[Write] = []
    dumped = 0
    for journal in sorted(journals, key=lambda journal: journal.room):
        own = journal.writes(may_dump=dumped < DUMP_BYTES)
        dumped += journal.room // CHANGES_A_DUMP if len(own) > 1 else 0
        writes += own
    return writes


class OwnedPartition(ABC):
    def __init__(self, agent: Agent, partition: int, claim: Claim, entries: list[bytes]) -> None:
        self.agent, self.partition, self.claim = agent, partition, claim
        self.state = agent.new_state(partition) if agent.new_state else None
        key = f"state:{claim.name}"
        self.journal = None if self.state is None else Journal(key, self.state, entries)
        self.position = claim.progress.first_unfinished  # the next offset to fetch
        self.behind = True  # whether Kafka has more
        self.fed = False  # whether the last fetch brought anything
        self.size = 0  # bytes that were fetched, and count against the next fetch
        self.fetch_weight: float = MIN_FETCH_WEIGHT  # in a round that backlogs share

    @abstractmethod
    def add(self, part: Fetched, now: float, output: Output) -> None:
        """Take in what was fetched."""

    @abstractmethod
    def is_holding(self) -> bool:
        """Whether some input waits for its turn."""

    @abstractmethod
    def progress(self) -> Progress:
        """Where the partition stands, once what was taken is committed."""

    def backlog_age(self) -> float:
        """The age of the records that have just come in, if they are a backlog, or else 0."""
        return 0.0

    def batch(self, now: float) -> Batch:
        return Batch(self.partition, self.state, now, backlog=self.backlog_age() > 0)

    def _advance(self, part: Fetched, output: Output, counter: str) -> None:
        self.position, self.behind, self.fed = part.end, part.behind, bool(part.messages)
        if part.lost:
            output.count(**{counter: part.lost})
            log.error(
                "%s: Kafka's retention removed offsets %d to %d before they were read. "
                "Raise the retention, or add workers",
                *(self.claim.name, part.start, part.start + part.lost - 1),
            )


class InputPartition(OwnedPartition):
    """A partition of the input topic. Messages wait here while other partitions are behind."""

    def __init__(self, agent: Agent, partition: int, claim: Claim, entries: list[bytes]) -> None:
        super().__init__(agent, partition, claim, entries)
        self.waiting: list[Message] = []
        self._times = np.empty(0)
        self.fetched_until = self._latest = claim.progress.time
        self._fed_at = time.monotonic()
        self.unkeyed = False  # its last message had no key
        self.arrived_until = math.inf  # the time before which no message is still on its way

    def add(self, part: Fetched, now: float, output: Output) -> None:
        if self.waiting or part.messages or not self.behind:
            self._fed_at = time.monotonic()
        self._advance(part, output, "lost_messages")
        if part.messages:
            times = message_times(part.messages, self.fetched_until, now, not part.behind)
            self.waiting += part.messages
            self._times = np.concatenate([self._times, times])
            self.fetched_until = float(times[-1])
            self.size += part.size
            self.unkeyed = part.messages[-1].key is None

    def horizon(self) -> float:
        """How far the worker may read without overtaking this partition."""
        starved = time.monotonic() - self._fed_at > PATIENCE
        before_tie = math.nextafter(self.fetched_until, 0)  # more may follow with the same time
        if not self.behind or starved:
            return max(before_tie, self.arrived_until)
        # A tie is cut only when nothing else is left, as it may be larger than a round.
        return before_tie if self.waiting and self._times[0] <= before_tie else self.fetched_until

    def taken_until(self) -> float:
        """The time before which no message is left."""
        return float(self._times[0]) if self.waiting else self.horizon()

    def take(self, until: float, now: float) -> Batch:
        batch = self.batch(now)
        if count := int(np.searchsorted(self._times, until, side="right")):
            batch.messages, self.waiting = self.waiting[:count], self.waiting[count:]
            batch.times, self._times = self._times[:count], self._times[count:]
            self._latest = float(batch.times[-1])
            self.size = self.size * len(self.waiting) // (count + len(self.waiting))  # on average
            # A partition that gets less than its rate would hold all the others back.
            self.fetch_weight = (self.fetch_weight + count) / 2 + MIN_FETCH_WEIGHT
        return batch

    def is_holding(self) -> bool:
        return bool(self.waiting)

    def progress(self) -> Progress:
        offset = self.waiting[0].offset if self.waiting else self.position
        return replace(self.claim.progress, offset=offset, time=self._latest)


class BlockPartition(OwnedPartition):
    """A partition of an internal topic. It drops the blocks that it has seen."""

    def __init__(self, agent: Agent, partition: int, claim: Claim, entries: list[bytes]) -> None:
        super().__init__(agent, partition, claim, entries)
        self._seen = dict(claim.progress.seen)
        self._frames: dict[str, list[pl.DataFrame]] = {}
        self._holdback = Holdback() if agent.merge else None
        self.watermark = 0.0  # the last that came
        self._backlog_at = -math.inf

    def add(self, part: Fetched, now: float, output: Output) -> None:
        self._advance(part, output, "lost_blocks")
        stored = self.claim.progress
        for message in part.messages:
            again = message.offset < stored.offset
            if again and str(message.offset) not in stored.held:
                continue
            try:
                header, frame = blocks.decode(self.agent.topic, message.value)
            except blocks.NotABlockError as error:
                log.error("%s: skipped offset %d, as %s", self.claim.name, message.offset, error)
                output.count(unreadable_blocks=1)
                continue
            if not again:
                if blocks.is_repeat(header, self._seen.get(header.producer)):
                    continue
                self._seen[header.producer] = header.number
            if header.watermark:
                self.watermark = header.watermark
                self._backlog_at = now if now - header.watermark > LIVE else -math.inf
            frame = self.agent.read(header.type, frame)
            if self._holdback is None:
                self._frames.setdefault(header.type, []).append(frame)
            else:
                released = stored.held.get(str(message.offset), -1.0)
                self._holdback.add(message.offset, frame, header.watermark, now, released)

    def take(self, room: int, now: float) -> Batch:
        batch = self.batch(now)
        if self._holdback is None:
            batch.frames, self._frames = self._frames, {}
        elif not self._is_rereading() and (released := self._holdback.release(now, room)):
            batch.frames = {self.agent.topic: released}
        return batch

    def is_holding(self) -> bool:
        return bool(self._holdback)

    def progress(self) -> Progress:
        if self._is_rereading():
            return self.claim.progress
        held = self._holdback.unfinished() if self._holdback else {}
        return replace(self.claim.progress, offset=self.position, seen=dict(self._seen), held=held)

    def backlog_age(self) -> float:
        return self._backlog_at - self.watermark if time.time() - self._backlog_at < RECENT else 0.0

    def _is_rereading(self) -> bool:
        return self.position < self.claim.progress.offset
