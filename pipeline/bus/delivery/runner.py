"""The exactly-once runner: it takes a step through rounds, each of which is one commit.

A round covers all the partitions of a fetch. So it costs one Redis script however many they are,
and sends one block to each partition downstream, not one for each pair.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError
from redis import RedisError

from pipeline.bus.delivery import blocks, outbox
from pipeline.bus.delivery.merging import STRAGGLING, Pacer
from pipeline.bus.delivery.outbox import OutgoingMessage
from pipeline.bus.delivery.partitions import (
    BlockPartition,
    InputPartition,
    OwnedPartition,
    journal_writes,
)
from pipeline.bus.kafka.faust_adapter import RoleApp
from pipeline.bus.kafka.fetches import Fetch, Request, Want
from pipeline.bus.outage import Outage
from pipeline.bus.redis.store import (
    HOW_TO_RECOVER,
    Claim,
    FencedError,
    Progress,
    StaleError,
    Store,
    Write,
)
from pipeline.bus.step import Agent, Batch, Output
from pipeline.bus.topics import INPUT, topic_name
from pipeline.errors import RarepathError

# Of input in memory, over all partitions. They set a worker's peak. Blocks are denser.
MESSAGE_BYTES, BLOCK_BYTES = 10 << 20, 4 << 20
HELD_BYTES = 64 << 20  # of rows that wait to be merged, over all partitions
# In seconds; see `Request`. Every round has a fixed cost, so they should not be too many.
BUSY_WAIT, IDLE_WAIT = 0.1, 0.5
INPUT_PERIOD, BLOCK_PERIOD = 0.1, 0.05  # from one live round to the next, at least
LEAST_GATHER, MOST_GATHER = 0.6, 2.5  # when no alert waits
RETRY_SECONDS = 0.5
CHECK_SECONDS = 1.0  # how soon an idle agent notices that Redis is away, emptied or fenced
FENCED_SECONDS = 2.0  # time for a worker that was paused to learn that it lost its partitions

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass
class Commit:
    moves: list[tuple[Claim, Progress]]
    writes: list[Write]
    expected: dict[str, bytes]
    letters: list[OutgoingMessage]
    outbox_key: str | None


class Runner:
    """`steps` runs the agent's steps; with None, any free thread does."""

    def __init__(self, agent: Agent, store: Store, app: RoleApp, steps: Executor | None) -> None:
        self.agent, self._store, self._app, self._steps = agent, store, app, steps
        self.topic = topic_name(store.settings, agent.topic)
        self._lanes: dict[int, OwnedPartition] = {}
        self._finished: dict[int, int] = {}  # offsets that are committed and sent
        self._pacer = Pacer(store) if agent.topic == INPUT else None
        self._ticked = self._checked = self._fetched = time.monotonic()
        who, settings = f"the agent on {self.topic}", store.settings
        self.redis_outage = Outage(who, f"Redis at {settings.redis_address}")
        self.kafka_outage = Outage(who, f"Kafka at {settings.kafka}")

    def request(self) -> Request:
        """What to fetch next. Partitions with a backlog share a round between them."""
        lanes = self._lanes.values()
        size = MESSAGE_BYTES if self._pacer else BLOCK_BYTES
        busy = sum(lane.fetch_weight for lane in lanes if lane.behind)
        fed, wants = sum(lane.fed for lane in lanes), {}
        for partition, lane in self._lanes.items():
            # A scorer has many partitions, but gets all its blocks on one.
            even = 1 / (fed if lane.fed else len(lanes))
            share = lane.fetch_weight / busy if lane.behind else even
            wants[partition] = Want(lane.position, int(share * size) - lane.size)
        idle = lanes and not any(lane.behind or lane.is_holding() for lane in lanes)
        age = max((lane.backlog_age() for lane in lanes), default=0.0)
        period = INPUT_PERIOD if self._pacer else BLOCK_PERIOD
        pause = 0.0 if busy else max(self._fetched + period - time.monotonic(), 0)
        gather = 0.0
        if age or not self.agent.latency_sensitive:
            # Only a small share of the age, or gathering would itself keep a backlog alive.
            gather = min(max(age / 5, LEAST_GATHER), MOST_GATHER)
        weigh = len if self._pacer else blocks.size_in_memory
        return Request(wants, weigh, pause, IDLE_WAIT if idle else BUSY_WAIT, gather)

    def finished(self) -> dict[int, int]:
        return dict(self._finished)

    async def handle(self, fetch: Fetch) -> None:
        # A step may wait for its thread. What it knows of Kafka is no newer for that.
        self._fetched, now = time.monotonic(), time.time()
        try:
            await self._follow(fetch.assigned)
            await self._round(fetch, now)
            if time.monotonic() - self._checked > CHECK_SECONDS:
                await self._stored(self._store.check, [ln.claim for ln in self._lanes.values()])
                self._checked = time.monotonic()
        except FencedError:
            log.warning("%s: another worker has taken over; nothing was committed", self.topic)
            self._lanes.clear()
            self._finished.clear()
            await asyncio.sleep(FENCED_SECONDS)
        except StaleError:
            self._lanes.clear()
        except RedisError as error:
            # The step's own reading failed, perhaps after it changed its state.
            self.redis_outage.begin(error)
            self._lanes.clear()
            await asyncio.sleep(RETRY_SECONDS)

    async def _round(self, fetch: Fetch, now: float) -> None:
        """The order of a commit, and what becomes of a crash after each step.

        1. Run the step. Nothing has left this process, so the next owner does it again.
        2. Commit to Redis, in one script: progress, state, the step's writes, and the outbox.
           The next owner of any of these partitions sends the outbox before anything else.
        3. Send the outbox, and wait for Kafka to confirm it. The next owner sends it again: the
           next agent drops the blocks by their numbers, and public messages repeat unchanged.
        4. Clear the outbox.
        5. Let the consumer group's offsets follow. They only show lag, and a Redis gone back.
        """
        run = asyncio.get_running_loop().run_in_executor
        if self._has_work(fetch) and (commit := await run(self._steps, self._prepare, fetch, now)):
            await self._stored(self._store.commit, commit.moves, commit.writes, commit.expected)
            if commit.outbox_key:
                await self._send(commit.letters)
                await self._clear(commit.outbox_key)
            self._finished |= {p: lane.claim.progress.offset for p, lane in self._lanes.items()}
        if self._pacer and (lanes := self._message_lanes()):
            mark = min(lane.taken_until() for lane in lanes)
            await self._stored(self._pacer.show, list(self._lanes), mark)

    async def _follow(self, assigned: frozenset[int]) -> None:
        """Drop the partitions that went elsewhere, and take over the new ones."""
        self._lanes = {p: lane for p, lane in self._lanes.items() if p in assigned}
        self._finished = {p: offset for p, offset in self._finished.items() if p in assigned}
        new = sorted(assigned - self._lanes.keys())
        # Read before the claims, so that no commit can come between and seem to be lost.
        reached = await self._app.group_offsets(self.topic, new) if new else {}
        for partition, offset in reached.items():
            claim, entries = await self._stored(self._store.claim, self.agent.topic, partition)
            if offset > claim.progress.offset:
                raise RarepathError(
                    f"Redis is an older copy: it has partition {partition} of {self.topic} at "
                    f"offset {claim.progress.offset}, but it was read to {offset}. {HOW_TO_RECOVER}"
                )
            if key := claim.progress.outbox:
                left = await self._stored(self._store.redis.get, self._store.key(key))
                if left:
                    await self._send(outbox.unpack(left))
                    await self._clear(key)
            kind = InputPartition if self._pacer else BlockPartition
            self._lanes[partition] = await asyncio.to_thread(
                kind, self.agent, partition, claim, entries
            )

    def _has_work(self, fetch: Fetch) -> bool:
        return self._is_tick_due() or any(
            lane.behind or lane.is_holding() or fetch.has_news(partition)
            for partition, lane in self._lanes.items()
        )

    def _is_tick_due(self) -> bool:
        return self.agent.tick is not None and time.monotonic() - self._ticked >= self.agent.tick

    def _prepare(self, fetch: Fetch, now: float) -> Commit | None:
        output = Output()
        for partition, lane in self._lanes.items():
            part = fetch.parts.get(partition)
            if part and part.start == lane.position:  # otherwise it was asked for by an old lane
                lane.add(part, now, output)
        batches, watermark = self._take(now)
        if self._is_tick_due():
            self._ticked = time.monotonic()
        else:
            batches = [batch for batch in batches if batch.messages or batch.frames]
        if batches:
            self._step(batches, output)
        if not output.needs_merging:
            watermark = max(float(batch.times[-1]) for batch in batches)
        return self._plan({batch.partition for batch in batches}, output, watermark)

    def _take(self, now: float) -> tuple[list[Batch], float | None]:
        if self._pacer is None:
            inner = [lane for lane in self._lanes.values() if isinstance(lane, BlockPartition)]
            # Behind the merge, the watermark only tells a backlog from a live stream.
            latest = max((lane.watermark for lane in inner), default=0.0)
            return [lane.take(HELD_BYTES // len(inner), now) for lane in inner], latest or None
        lanes = self._message_lanes()
        arrived_until = now - STRAGGLING if any(lane.unkeyed for lane in lanes) else math.inf
        for lane in lanes:
            lane.arrived_until = arrived_until
        mark = min((lane.horizon() for lane in lanes), default=math.inf)
        watermark = None
        if (
            any(lane.waiting and lane.taken_until() <= mark for lane in lanes)
            and self.agent.ready()
        ):
            begin = min(lane.taken_until() for lane in lanes)
            watermark = self._pacer.watermark(self._lanes, begin, mark, now)
        until = -math.inf if watermark is None else mark
        return [lane.take(until, now) for lane in lanes], watermark

    def _message_lanes(self) -> list[InputPartition]:
        return [lane for lane in self._lanes.values() if isinstance(lane, InputPartition)]

    def _step(self, batches: list[Batch], output: Output) -> None:
        try:
            self.agent.step(batches, output)
        except (RarepathError, RedisError):
            raise
        except Exception as error:
            log.exception("the step on %s failed", self.topic)
            places = ", ".join(
                f"{b.partition}@{self._lanes[b.partition].claim.progress.offset}" for b in batches
            )
            raise RarepathError(
                f"the step on {self.topic} failed with {error!r} at partition@offset {places}. "
                "Nothing of it was committed"
            ) from error

    def _plan(self, stepped: set[int], output: Output, watermark: float | None) -> Commit | None:
        """Gather the writes of a round, if it changed anything."""
        moves: list[tuple[Claim, Progress]] = []
        for partition, lane in self._lanes.items():
            progress = lane.progress()
            if partition in stepped or progress != lane.claim.progress:
                moves.append((lane.claim, progress))
        if not moves:
            return None
        writes = journal_writes(filter(None, (self._lanes[p].journal for p in stepped)))
        # The first partition numbers the blocks for all of them.
        first, layout = moves[0][0], self._store.layout
        number = first.commits + 1
        letters = outbox.encode_output(
            output, layout.partitions, first.name, (layout.epoch, number), watermark
        )
        key = f"outbox:{first.name}:{number}" if letters else None
        if key:
            writes.append(Write("SET", key, outbox.pack(letters)))
        for name, value in output.values.items():
            writes.append(Write("DEL" if value is None else "SET", name, value))
        writes += (Write("HSET", name, fields) for name, fields in output.fields.items())
        for name, amounts in output.increments.items():
            if texts := {field: str(int(amount)) for field, amount in amounts.items() if amount}:
                writes.append(Write("HINCRBY", name, texts))
        if not writes and all(progress == claim.progress for claim, progress in moves):
            return None
        moves = [(claim, replace(progress, outbox=key)) for claim, progress in moves]
        return Commit(moves, writes, output.expected, letters, key)

    async def _send(self, letters: list[OutgoingMessage]) -> None:
        for wave in outbox.ordered_batches(letters):
            while True:
                try:
                    await self._deliver(wave)
                    break
                except (KafkaError, ProducerSendError) as error:
                    self.kafka_outage.begin(f"cannot send: {error.__cause__ or error!r}")
                    await asyncio.sleep(RETRY_SECONDS)
        self.kafka_outage.end()

    async def _deliver(self, wave: list[OutgoingMessage]) -> None:
        names = {topic: topic_name(self._store.settings, topic) for topic, *_ in wave}
        send = self._app.producer.send
        receipts = [
            await send(names[topic], key, value, partition, None, None)
            for topic, partition, key, value in wave
        ]
        for outcome in await asyncio.gather(*receipts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _clear(self, key: str) -> None:
        await self._stored(self._store.redis.delete, self._store.key(key))

    async def _stored(self, call: Callable[..., T], *arguments: Any) -> T:
        """Call Redis until it answers."""
        while True:
            try:
                answer = await asyncio.to_thread(call, *arguments)
            except RedisError as error:
                self.redis_outage.begin(error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self.redis_outage.end()
                return answer
