"""Faust, with each fetch folded into one event. Every use of a private name is in this file.

Stock Faust spends about 200 µs on an event, fetches whatever arrives, and commits what was
acknowledged. Here an agent says what it wants next, from which offsets and how much, and gets it
as the value of one event. An event that Faust drops in a rebalance is simply asked for again.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import (
    CorruptRecordException,
    GroupAuthorizationFailedError,
    KafkaError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
    UnsupportedCodecError,
)
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from pipeline.bus.connections import kafka_options, kafka_tls
from pipeline.bus.fetches import MESSAGE_OVERHEAD, Fetch, Part, Reader, Request
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import INPUT, ROLE_OF, group_name
from pipeline.errors import RarepathError

SESSION_SECONDS = 8.0  # until Kafka gives a dead worker's partitions away; brokers demand 6
POLL_SECONDS = 0.1
LULL_SECONDS = 0.5  # without a message, which end a gathering
SPARE = 0.25  # room that is not worth waiting to fill, as a share of what was fetched
ANSWER_SECONDS = 3.0
FATAL = (
    CorruptRecordException,
    GroupAuthorizationFailedError,
    TopicAuthorizationFailedError,
    UnsupportedCodecError,
)

T = TypeVar("T")

# Faust's services log under the module of their class, which for these subclasses is this one.
logging.getLogger(__name__).setLevel(logging.CRITICAL)


class Feed:
    """Lets the consumer and one agent take turns."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.turn = asyncio.Lock()
        self.handled = asyncio.Event()
        self.handled_at = time.monotonic()
        self.poll = POLL_SECONDS  # as its last request had it


class _DaemonThread(WorkerThread):
    """A broker that is away must not keep the process from ending."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(driver.AIOKafkaConsumerThread):
    """The consumer's own thread, in which all of these run."""

    Worker = _DaemonThread
    app: "RoleApp"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **kafka_options(self.app.settings),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=1 << 20,
            fetch_max_bytes=(6 if self.app.role == ROLE_OF[INPUT] else 3) << 20,
            session_timeout_ms=int(SESSION_SECONDS * 1000),
            heartbeat_interval_ms=int(SESSION_SECONDS * 1000 / 8),
            rebalance_timeout_ms=20_000,
            request_timeout_ms=30_000,
        )

    async def fetch(self, topic: str, request: Request) -> Fetch:
        consumer = self._ensure_consumer()
        parts = {p: Part(want.offset, want.offset) for p, want in request.wants.items()}
        for task in (consumer._fetcher.error_future, consumer._coordinator._coordination_task):
            if task.done():
                raise RarepathError(f"the Kafka consumer of {topic} has died: start it again")
        self.app.feeds[topic].poll = request.poll
        _wait_at_the_broker(consumer._fetcher, min(f.poll for f in self.app.feeds.values()))
        try:
            # Faust never asks, and after an error aiokafka does not rejoin until someone has.
            consumer._coordinator.check_errors()
            with consumer._subscription.fetch_context():  # or an idle worker would leave its group
                await self._fill(topic, request, parts)
        except FATAL as error:
            raise RarepathError(f"cannot read the topic {topic}: {error!r}") from None
        except OffsetOutOfRangeError as error:
            await self._skip_lost(next(iter(error.args[0])), parts)
        except NoOffsetForPartitionError:
            pass  # a partition that is new to the group; the next request will place it
        except KafkaError as error:
            self.app.last_error = error
            await asyncio.sleep(POLL_SECONDS)
        assigned = (tp.partition for tp in consumer.assignment() if tp.topic == topic)
        return Fetch(frozenset(assigned), parts)

    async def _fill(self, topic: str, request: Request, parts: dict[int, Part]) -> None:
        consumer = self._ensure_consumer()
        assignment = consumer._subscription.subscription.assignment
        places = {
            tp: assignment.state_value(tp)
            for tp in (assignment.tps if assignment else ())
            if tp.topic == topic and tp.partition in parts
        }
        for tp, place in places.items():
            if not place.has_valid_position or place.position != parts[tp.partition].start:
                consumer.seek(tp, parts[tp.partition].start)

        def room(tp: TopicPartition) -> int:
            return request.wants[tp.partition].size - parts[tp.partition].size

        async def take(tps: list[TopicPartition], count: int, wait: float = 0) -> bool:
            found = await consumer._fetcher.fetched_records(tps, wait, count)
            if not assignment.active:
                return False  # a rebalance has moved the positions
            for tp in tps:
                part, place, messages = parts[tp.partition], places[tp], found.get(tp, ())
                part.messages += messages
                part.size += MESSAGE_OVERHEAD * len(messages)
                part.size += sum(request.weigh(m.value) for m in messages if m.value)
                part.end = place.position
                part.behind = place.lso is None or place.position < place.lso
            return bool(found)

        async def drain() -> None:
            # Compressed batches are opened as they are taken, so feel the way in growing steps.
            for tp in places:
                part = parts[tp.partition]
                _spare_copies(consumer, tp)
                while room(tp) > 0:
                    fitting = room(tp) * len(part.messages) // max(part.size, 1)
                    if not await take([tp], max(1, min(fitting, 8 * len(part.messages)))):
                        break

        def hungry() -> list[TopicPartition]:
            return [tp for tp in places if room(tp) > 0]

        def has_room() -> bool:
            return sum(map(room, hungry())) > SPARE * sum(part.size for part in parts.values())

        if not hungry():
            await asyncio.sleep(request.top_up if places else request.wait)
        elif await take(hungry(), 1, request.wait):
            await drain()
            until = time.monotonic() + request.gather
            while has_room() and (left := until - time.monotonic()) > 0:
                await asyncio.sleep(min(left, POLL_SECONDS))
                if not await take(hungry(), 1, min(left, LULL_SECONDS)):
                    break
                await drain()
            # aiokafka fetches ahead once and then stops, so what it had may be a round old.
            if has_room() and await take(hungry(), 1, request.top_up):
                await drain()

    async def _skip_lost(self, tp: TopicPartition, parts: dict[int, Part]) -> None:
        consumer, part = self._ensure_consumer(), parts.get(tp.partition)
        if part is None or part.end != part.start:
            return  # it will be met again, at the start of a fetch
        with suppress(KafkaError):
            first = (await consumer.beginning_offsets([tp]))[tp]
            end = (await consumer.end_offsets([tp]))[tp]
            if part.start < first:
                part.end, part.lost = first, first - part.start
            elif part.start > end:
                raise RarepathError(
                    f"partition {tp.partition} of {tp.topic} ends at offset {end}, but was read "
                    f"to {part.start}: Kafka lost data, or the topic was created anew. "
                    "Run `rarepath init` with a new namespace"
                )

    async def group_offsets(self, topic: str, partitions: list[int]) -> dict[int, int]:
        tps = [TopicPartition(topic, partition) for partition in partitions]
        found = await self._ensure_consumer()._coordinator.fetch_committed_offsets(tps)
        return {tp.partition: found[tp].offset if tp in found else -1 for tp in tps}

    async def commit_offsets(self, offsets: dict[TopicPartition, int]) -> bool:
        consumer = self._ensure_consumer()
        if own := {tp: offsets[tp] for tp in consumer.assignment() if tp in offsets}:
            await consumer.commit(own)
        return len(own) == len(offsets)

    async def missing_topics(self) -> list[str] | None:
        """Asking is also how added partitions are noticed."""
        consumer = self._ensure_consumer()
        if not await consumer._client.force_metadata_update():
            return None
        return [topic for topic in self.app.feeds if not consumer.partitions_for_topic(topic)]


class _Consumer(driver.Consumer):
    app: "RoleApp"
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        self._fetching: dict[str, asyncio.Task[Fetch]] = {}
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        """One event for each agent whose fetch is ready, so that none waits for another."""
        for topic, feed in self.app.feeds.items():
            if topic not in self._fetching:
                self._fetching[topic] = asyncio.create_task(self._next_fetch(feed))
        await asyncio.wait(self._fetching.values(), return_when=asyncio.FIRST_COMPLETED)
        for topic in [topic for topic, task in self._fetching.items() if task.done()]:
            feed = self.app.feeds[topic]
            try:
                fetch: Any = self._fetching.pop(topic).result()
            except Exception as error:
                self.app.fail(error)
                continue
            tp = TP(topic, min(fetch.assigned, default=-1))
            if self.flow_active and tp in self._active_partitions:
                # Faust drops an event whose offset is below the last, so all have offset 0.
                yield tp, ConsumerMessage(
                    topic, tp.partition, 0, time.time(), 0, None, None, fetch, None, tp=tp,
                    generation_id=self.app.consumer_generation_id,
                )  # fmt: skip
            else:
                feed.handled_at = time.monotonic()

    async def _next_fetch(self, feed: Feed) -> Fetch:
        with suppress(TimeoutError):  # the last event was dropped, or there was none
            await asyncio.wait_for(feed.handled.wait(), 0.5)
        async with feed.turn:
            feed.handled.clear()
            request = feed.reader.request()
        return await self.in_thread(self._thread.fetch(feed.reader.topic, request))

    async def in_thread(self, work: Coroutine[Any, Any, T]) -> T:
        loop = self._thread.thread_loop
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    async def perform_seek(self) -> None:
        """Redis says where to read, not the group."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """This check counts on Faust's own commits."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class RoleApp(faust.App):
    """The Faust app of one role. `fail` is told of any error, after which no agent goes on."""

    def __init__(
        self, settings: BusSettings, role: str, fail: Callable[[BaseException], None]
    ) -> None:
        self.settings, self.role, self.fail = settings, role, fail
        self.feeds: dict[str, Feed] = {}
        self.halted = False
        self._committed: dict[TopicPartition, int] = {}
        self.last_error: KafkaError | None = None
        super().__init__(
            group_name(settings, role),
            loop=asyncio.get_running_loop(),
            env_prefix="RAREPATH_FAUST_",  # or BROKER_URL and the like would override these
            broker=[f"kafka://{server}" for server in settings.kafka_servers],
            broker_client_id="rarepath",
            broker_credentials=_credentials(settings),
            producer_linger=0.002,
            producer_max_batch_size=256 << 10,
            producer_request_timeout=10.0,
            stream_recovery_delay=0.0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            value_serializer="raw",
            web_enabled=False,
        )
        self.on_partitions_revoked.connect(self._hand_over)

    def add_reader(self, reader: Reader) -> None:
        """Make a Faust agent that hands each fetch of the reader's topic to it."""
        feed = self.feeds[reader.topic] = Feed(reader)

        async def read(fetches: faust.StreamT[Fetch]) -> None:
            async for fetch in fetches:
                async with feed.turn:
                    try:
                        if not (self.halted or self.rebalancing):
                            await reader.handle(fetch)
                    except Exception as error:  # Faust would restart the agent, and go on
                        self.halted = True
                        self.fail(error)
                feed.handled_at = time.monotonic()
                feed.handled.set()

        self.agent(self.topic(reader.topic, acks=False), name=reader.topic)(read)

    async def group_offsets(self, topic: str, partitions: list[int]) -> dict[int, int]:
        """Each partition's, or -1 for one that has none. Empty if Kafka does not answer."""
        return await self._ask(lambda thread: thread.group_offsets(topic, partitions)) or {}

    async def commit_offsets(self) -> None:
        offsets = {
            TopicPartition(topic, partition): offset
            for topic, feed in self.feeds.items()
            for partition, offset in feed.reader.finished().items()
        }
        if offsets != self._committed and await self._ask(lambda t: t.commit_offsets(offsets)):
            self._committed = offsets

    async def kafka_problem(self) -> str | None:
        missing = await self._ask(lambda thread: thread.missing_topics())
        if missing is None:
            return "it does not answer"
        return f"it has no topic {missing[0]}" if missing else None

    async def finish_rounds(self, seconds: float) -> None:
        """Let the rounds under way end, so that the next owner has nothing to send again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for feed in self.feeds.values():
                    async with feed.turn:
                        pass
        await self.commit_offsets()

    async def _hand_over(self, *_: Any, **__: Any) -> None:
        await self.finish_rounds(SESSION_SECONDS / 2)

    async def _ask(self, work: Callable[[_Thread], Coroutine[Any, Any, T]]) -> T | None:
        consumer: Any = self._consumer
        if consumer is None or consumer._thread._consumer is None:
            return None
        with suppress(KafkaError, TimeoutError):
            answer: T = await asyncio.wait_for(
                consumer.in_thread(work(consumer._thread)), ANSWER_SECONDS
            )
            return answer
        return None

    async def crash(self, reason: BaseException) -> None:
        self.fail(reason)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables to keep."""


def _wait_at_the_broker(fetcher: Any, poll: float) -> None:
    """Let a fetch wait long, which spares an idle worker and its broker, if it asks for all.

    One that leaves out a partition whose records are still here would keep that one waiting.
    """

    def plan(assignment: Any) -> Any:
        fetcher._fetch_max_wait_ms = round(poll * 1000) if fetcher._records else 500
        return type(fetcher)._get_actions_per_node(fetcher, assignment)

    fetcher._get_actions_per_node = plan
    fetcher._prefetch_backoff = 0.01  # seconds for which one agent's records hold up another's


def _spare_copies(consumer: AIOKafkaConsumer, tp: TopicPartition) -> None:
    """Have aiokafka hand over records as decoded. Wrapping them costs more than decoding."""
    fetched = consumer._fetcher._records.get(tp)
    if records := getattr(fetched, "_partition_records", None):
        records._consumer_record = lambda _, record: record


def _credentials(settings: BusSettings) -> Any:
    context = kafka_tls(settings)
    if settings.kafka_password:
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password.get_secret_value(),
            mechanism=settings.kafka_mechanism,
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)
