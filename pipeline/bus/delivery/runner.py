"""A runner takes an agent through rounds: a fetch, a step and a commit.

A round covers all the partitions of a fetch. So it costs one Redis script however many they are,
and sends one block to each partition downstream, not one for each pair.

In a backlog, rounds overlap: the next is fetched while the last is stored, and takes its step
while the last is sent. Its own commit waits for all of that, so commits keep their order.
"""

import asyncio
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Generic, TypeVar

from redis import RedisError

from pipeline.bus.delivery.blocks import size_in_memory
from pipeline.bus.delivery.commit import Commit, Committer
from pipeline.bus.delivery.merging import STRAGGLING, Pacer
from pipeline.bus.delivery.partitions import BlockPartition, InputPartition, OwnedPartition
from pipeline.bus.kafka.faust_adapter import RoleApp
from pipeline.bus.kafka.fetches import Fetch, Request, Want
from pipeline.bus.redis.store import FencedError, StaleError, Store
from pipeline.bus.step import ANY_TIME, Agent, Batch, LargeWork, Output
from pipeline.bus.topics import topic_name
from pipeline.errors import RarepathError


@dataclass
class FetchPolicy:
    size: int  # bytes of a round's input in memory, over all partitions; they set a worker's peak
    weigh: Callable[[bytes], int]
    period: float  # seconds from one live round to the next, since each has a fixed cost


MESSAGES = FetchPolicy(16 << 20, len, 0.05)
BLOCKS = FetchPolicy(4 << 20, size_in_memory, 0.025)
LARGE_SHARE = 0.4  # A round with more than this share of the full size is large.
HELD_BYTES = 64 << 20  # of rows that wait to be merged, over all partitions
# Live rounds that take more of the time than this come up to half as often. Their fixed costs
# would leave no room to catch up after a pause.
BUSY_SHARE = 0.3
# In seconds.
BUSY_WAIT, IDLE_WAIT = 0.1, 0.5  # for a first message
MIN_GATHER, MAX_GATHER = 0.6, 2.5  # for a fuller round, when no alert waits
# Gather for this share of a backlog's age. More would itself keep the backlog alive.
GATHER_SHARE = 0.2
CHECK_SECONDS = 1.0  # how soon an idle agent notices that Redis is away, emptied or fenced
FENCED_SECONDS = 2.0  # time for a worker that was paused to learn that it lost its partitions

Owned = TypeVar("Owned", bound=OwnedPartition)
log = logging.getLogger(__name__)


class Runner(ABC, Generic[Owned]):
    """`steps` runs the agent's steps; with None, any free thread does.

    `share` scales the size of its rounds. A round that is large or of a backlog holds
    `large_work`, unless the agent runs in the background.
    """

    policy: FetchPolicy
    partition_type: type[Owned]

    def __init__(
        self,
        agent: Agent,
        store: Store,
        app: RoleApp,
        steps: Executor | None,
        share: float = 1.0,
        large_work: LargeWork = ANY_TIME,
    ) -> None:
        self.agent, self._store, self._app, self._steps = agent, store, app, steps
        self._size, self._large_work = share * self.policy.size, large_work
        self.topic = topic_name(store.settings, agent.topic)
        self.committer = Committer(agent.topic, store, app)
        self.finished: dict[int, int] = {}  # offsets that are committed and sent
        self._owned: dict[int, Owned] = {}
        self._committing: asyncio.Task[None] | None = None
        self._in_redis = asyncio.Event()  # set once that commit is stored, or has failed
        self._ticked = self._checked = self._fetched = time.monotonic()

    def request(self) -> Request:
        """What to fetch next. Partitions with a backlog share a round between them."""
        owned, policy, size = self._owned.values(), self.policy, self._size * self.agent.share()
        busy = sum(each.fetch_weight for each in owned if each.behind)
        fed, wants = sum(each.fed for each in owned), {}
        for each in owned:
            # A scorer has many partitions, but may get all its blocks on one.
            even = 1 / (fed if each.fed else len(owned))
            share = each.fetch_weight / busy if each.behind else even
            wants[each.partition] = Want(each.position, int(share * size) - each.size)
        idle = owned and not any(each.behind or each.is_holding() for each in owned)
        passed = time.monotonic() - self._fetched  # in the last round
        period = min(max(policy.period, passed / BUSY_SHARE), 2 * policy.period)
        pause = 0.0 if busy else max(period - passed, 0)
        gather, age = 0.0, max((each.backlog_age() for each in owned), default=0.0)
        if age and not self.agent.in_background:  # In a backlog, `assign` waits for the learner.
            gather = min(max(age * GATHER_SHARE, MIN_GATHER), MAX_GATHER)
        elif not (age or self.agent.latency_sensitive):
            gather = MIN_GATHER
        return Request(wants, policy.weigh, pause, IDLE_WAIT if idle else BUSY_WAIT, gather)

    async def handle(self, fetch: Fetch) -> None:
        # A step may wait for its thread. What it knows of Kafka is no newer for that.
        self._fetched, now = time.monotonic(), time.time()
        try:
            if self._committing:
                await self._in_redis.wait()  # a step may read what the last one wrote
                if self._committing.done() or fetch.assigned != self._owned.keys():
                    await self._end_commit()
            await self._follow(fetch.assigned)
            await self._round(fetch, now)
        except FencedError:
            log.warning("%s: another worker has taken over; nothing was committed", self.topic)
            self._owned, self.finished = {}, {}
            await asyncio.sleep(FENCED_SECONDS)
        except StaleError:
            self._owned = {}
        except RedisError as error:
            # The step's own reading failed, perhaps after it changed its state.
            self._owned = {}
            await self.committer.wait_out(error)

    async def finish(self) -> None:
        """Wait for the commit that is under way. The next round, if any, acts on a failure."""
        if committing := self._committing:
            await asyncio.wait([committing])
            if not committing.cancelled() and (error := committing.exception()):
                log.warning("%s: the last round is left to be done again: %r", self.topic, error)

    @abstractmethod
    def _take(self, now: float) -> tuple[list[Batch], float | None]:
        """The input whose turn has come, and the watermark of the blocks that it will give."""

    async def _follow(self, assigned: frozenset[int]) -> None:
        """Drop the partitions that went elsewhere, and take over the new ones."""
        if assigned != self._owned.keys():
            await asyncio.to_thread(self.agent.on_assignment, assigned)
        self._owned = {p: each for p, each in self._owned.items() if p in assigned}
        self.finished = {p: offset for p, offset in self.finished.items() if p in assigned}
        new = sorted(assigned - self._owned.keys())
        # Read before the claims, so that no commit can come between and seem to be lost.
        reached = await self._app.group_offsets(self.topic, new) if new else {}
        for partition, offset in reached.items():
            claim, entries = await self.committer.take_over(partition, offset)
            self._owned[partition] = await asyncio.to_thread(
                self.partition_type, self.agent, partition, claim, entries
            )

    async def _round(self, fetch: Fetch, now: float) -> None:
        has_work = self._is_tick_due() or any(
            each.behind or each.is_holding() or fetch.has_news(partition)
            for partition, each in self._owned.items()
        )
        run = asyncio.get_running_loop().run_in_executor
        try:
            commit = await run(self._steps, self._prepare, fetch, now) if has_work else None
        finally:
            await self._end_commit()
        self._in_redis.clear()
        self._committing = asyncio.create_task(self._commit(commit, self._afterwards()))
        if not any(each.behind for each in self._owned.values()):
            await self._end_commit()

    def _afterwards(self) -> Callable[[], None] | None:
        """What to tell Redis once this round has been sent."""
        return None

    async def _commit(self, commit: Commit | None, afterwards: Callable[[], None] | None) -> None:
        claims = {p: each.claim for p, each in self._owned.items()}
        try:
            if commit:
                await self.committer.store(commit)
        finally:
            self._in_redis.set()
        if commit:
            await self.committer.send(commit)
            self.finished |= {p: claim.progress.offset for p, claim in claims.items()}
        if afterwards:
            await self.committer.stored(afterwards)
        if time.monotonic() - self._checked > CHECK_SECONDS:
            await self.committer.stored(self._store.check, claims.values())
            self._checked = time.monotonic()

    async def _end_commit(self) -> None:
        committing, self._committing = self._committing, None
        if committing:
            await committing

    def _is_tick_due(self) -> bool:
        return self.agent.tick is not None and time.monotonic() - self._ticked >= self.agent.tick

    def _prepare(self, fetch: Fetch, now: float) -> Commit | None:
        owned = self._owned.values()
        size = sum(part.size for part in fetch.parts.values()) + sum(each.size for each in owned)
        is_large = size > LARGE_SHARE * self._size or any(each.backlog_age() for each in owned)
        with self._large_work if is_large and not self.agent.in_background else ANY_TIME:
            return self._planned(fetch, now)

    def _planned(self, fetch: Fetch, now: float) -> Commit | None:
        output = Output()
        for partition, each in self._owned.items():
            part = fetch.parts.get(partition)
            if part and part.start == each.position:  # A part from an old claim differs.
                each.add(part, now, output)
        batches, watermark = self._take(now)
        if self._is_tick_due():
            self._ticked = time.monotonic()
        else:
            batches = [batch for batch in batches if batch.messages or batch.frames]
        if batches:
            self._step(batches, output)
        if not output.needs_merging:
            watermark = max(float(batch.times[-1]) for batch in batches)
        stepped = {batch.partition for batch in batches}
        return self.committer.plan(self._owned.values(), stepped, output, watermark)

    def _step(self, batches: list[Batch], output: Output) -> None:
        try:
            self.agent.step(batches, output)
        except (RarepathError, RedisError):
            raise
        except Exception as error:
            log.exception("the step on %s failed", self.topic)
            places = ", ".join(
                f"{b.partition}@{self._owned[b.partition].claim.progress.offset}" for b in batches
            )
            raise RarepathError(
                f"the step on {self.topic} failed with {error!r} at partition@offset {places}. "
                "Nothing of it was committed"
            ) from error


class InputRunner(Runner[InputPartition]):
    """Reads the sensors' messages, level with the other workers: see `merging`."""

    policy, partition_type = MESSAGES, InputPartition

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self._store)

    def _afterwards(self) -> Callable[[], None] | None:
        marks = [each.taken_until() for each in self._owned.values()]
        return partial(self._pacer.show, list(self._owned), min(marks)) if marks else None

    def _take(self, now: float) -> tuple[list[Batch], float | None]:
        owned = self._owned.values()
        arrived_until = now - STRAGGLING if any(each.unkeyed for each in owned) else math.inf
        for each in owned:
            each.arrived_until = arrived_until
        mark = min((each.horizon() for each in owned), default=math.inf)
        watermark = None
        if any(p.waiting and p.taken_until() <= mark for p in owned) and self.agent.ready():
            begin = min(each.taken_until() for each in owned)
            fetched_until = min(each.fetched_until for each in owned)
            watermark = self._pacer.watermark(self._owned, begin, mark, now, fetched_until)
        until = -math.inf if watermark is None else mark
        return [each.take(until, now) for each in owned], watermark


class BlockRunner(Runner[BlockPartition]):
    policy, partition_type = BLOCKS, BlockPartition

    def request(self) -> Request:
        """Where no merge restores the order, a partition that is ahead in a backlog sits out."""
        request = super().request()
        marks = [each.watermark for each in self._owned.values() if each.behind and each.fed]
        if self.agent.merge or not marks:
            return request
        wants = {
            p: Want(want.offset, 0) if self._owned[p].watermark > min(marks) else want
            for p, want in request.wants.items()
        }
        return replace(request, wants=wants)

    def _take(self, now: float) -> tuple[list[Batch], float | None]:
        owned = self._owned.values()
        # Behind the merge, the watermark only tells a backlog from a live stream.
        latest = max((each.watermark for each in owned), default=0.0)
        return [each.take(HELD_BYTES // len(owned), now) for each in owned], latest or None
