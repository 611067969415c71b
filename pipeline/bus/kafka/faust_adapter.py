"""Faust, with each fetch as one event. Every use of its private names is in this file.

Stock Faust spends about 200 µs on an event, fetches whatever arrives, and commits what was
acknowledged. Here an agent says what it wants next, from which offsets and how much, and gets it
as the value of one event: Faust's consumer holds the partitions, and a `Fetcher` reads them. An
event that Faust drops in a rebalance is simply asked for again.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import faust
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from pipeline.bus.kafka.connections import denied, kafka_options, kafka_tls
from pipeline.bus.kafka.fetcher import Fetcher
from pipeline.bus.kafka.fetches import Fetch, Reader
from pipeline.bus.kafka.tokens import AsyncTokens, Tokens
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import group_name
from pipeline.errors import RarepathError

SESSION_SECONDS = 8.0  # until Kafka gives a dead worker's partitions away; brokers demand 6
ANSWER_SECONDS = 3.0
REQUEST_MILLISECONDS = 30_000
POLL_SECONDS = 0.5  # between visits to the consumer

T = TypeVar("T")

# Faust's services log under the module of their class, which for these subclasses is this one.
logging.getLogger(__name__).setLevel(logging.CRITICAL)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A request that we gave up on may fail later, unheard. The outage has been reported."""
    unheard = "never retrieved" in record.getMessage()
    return not (unheard and record.exc_info and isinstance(record.exc_info[1], KafkaError))


logging.getLogger("asyncio").addFilter(_is_worth_logging)


class Feed:
    """Lets the consumer and one agent take turns."""

    def __init__(self, reader: Reader, fetcher: Fetcher) -> None:
        self.reader, self.fetcher = reader, fetcher
        self.turn = asyncio.Lock()
        self.handled = asyncio.Event()
        self.handled_at = time.monotonic()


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
            **kafka_options(self.app.settings, asynchronous=True),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            session_timeout_ms=int(SESSION_SECONDS * 1000),
            heartbeat_interval_ms=int(SESSION_SECONDS * 1000 / 8),
            rebalance_timeout_ms=20_000,
            request_timeout_ms=REQUEST_MILLISECONDS,
        )

    async def on_start(self) -> None:
        await super().on_start()
        await self._ensure_consumer()._fetcher.close()

    async def poll(self) -> None:
        """All that a consumer does when it is asked for records, except to fetch them."""
        consumer = self._ensure_consumer()
        if consumer._coordinator._coordination_task.done():
            raise RarepathError(f"the Kafka consumer of {self.app.role} has died: start it again")
        try:
            with consumer._subscription.fetch_context():  # Keeps the worker in its group.
                consumer._coordinator.check_errors()  # until then, aiokafka does not rejoin
        except GroupAuthorizationFailedError:
            raise denied(f"Read on the group {self.app.conf.id}") from None
        except TopicAuthorizationFailedError as error:
            raise denied(f"Read on the topics of {self.app.role} ({error})") from None
        except KafkaError as error:
            self.app.last_error = error

    async def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        consumer, tp = self._ensure_consumer(), TopicPartition(topic, partition)
        return (await consumer.beginning_offsets([tp]))[tp], (await consumer.end_offsets([tp]))[tp]

    async def group_offsets(self, topic: str, partitions: list[int]) -> dict[int, int]:
        tps = [TopicPartition(topic, partition) for partition in partitions]
        found = await self._ensure_consumer()._coordinator.fetch_committed_offsets(tps)
        return {tp.partition: found[tp].offset if tp in found else -1 for tp in tps}

    async def commit_offsets(self, offsets: dict[TopicPartition, int]) -> bool:
        consumer = self._ensure_consumer()
        if own := {tp: offsets[tp] for tp in consumer.assignment() if tp in offsets}:
            await consumer.commit(own)
        return len(own) == len(offsets)

    async def problems(self) -> list[str] | None:
        """Asking is also how added partitions are noticed."""
        consumer = self._ensure_consumer()
        ask = consumer._client.force_metadata_update
        if not (await ask() or await ask()):  # a broker closes a connection whose token has expired
            return None
        cluster = consumer._client.cluster
        missing = [topic for topic in self.app.feeds if not consumer.partitions_for_topic(topic)]
        return [f"it has no topic {topic}" for topic in missing] + [
            f"partition {tp.partition} of {tp.topic} has no leader"
            for tp in sorted(consumer.assignment())
            if cluster.leader_for_partition(tp) == -1
        ]


class _Consumer(driver.Consumer):
    app: "RoleApp"
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        self._fetching: dict[str, asyncio.Task[Fetch]] = {}
        self._polled = 0.0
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
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._polled = time.monotonic()
            await self.in_thread(self._thread.poll())
        parts, topic = await feed.fetcher.fetch(request), feed.reader.topic
        assigned = self._thread._ensure_consumer().assignment()
        return Fetch(frozenset(tp.partition for tp in assigned if tp.topic == topic), parts)

    async def on_stop(self) -> None:
        for task in self._fetching.values():
            task.cancel()
        for feed in self.app.feeds.values():
            await feed.fetcher.close()
        await super().on_stop()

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
    """The Faust app of one role. `fail` is told of any error, after which no agent goes on.

    `limit` is the most bytes that every topic takes in a message.
    """

    def __init__(
        self, settings: BusSettings, role: str, fail: Callable[[BaseException], None], limit: int
    ) -> None:
        self.settings, self.role, self.fail, self.limit = settings, role, fail, limit
        self.feeds: dict[str, Feed] = {}
        self.halted = False
        self._committed: dict[TopicPartition, int] = {}
        self.last_error: KafkaError | None = None
        super().__init__(
            group_name(settings, role),
            loop=asyncio.get_running_loop(),
            env_prefix="RAREPATH_FAUST_",  # Keeps BROKER_URL and the like from overriding these.
            broker=[f"kafka://{server}" for server in settings.kafka_servers],
            broker_client_id="rarepath",
            broker_credentials=_credentials(settings),
            producer_linger=0.002,
            producer_max_batch_size=min(limit, 256 << 10),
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

        async def bounds(partition: int) -> tuple[int, int] | None:
            return await self._ask(lambda thread: thread.bounds(reader.topic, partition))

        options = kafka_options(self.settings, asynchronous=True)
        client = AIOKafkaClient(**options, request_timeout_ms=REQUEST_MILLISECONDS)
        feed = self.feeds[reader.topic] = Feed(reader, Fetcher(client, reader.topic, bounds))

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
        """Each partition's committed offset, or -1 if it has none. Empty if Kafka is silent."""
        return await self._ask(lambda thread: thread.group_offsets(topic, partitions)) or {}

    async def commit_offsets(self) -> None:
        offsets = {
            TopicPartition(topic, partition): offset
            for topic, feed in self.feeds.items()
            for partition, offset in feed.reader.finished.items()
        }
        if offsets != self._committed and await self._ask(lambda t: t.commit_offsets(offsets)):
            self._committed = offsets

    async def kafka_problem(self) -> str | None:
        problems = await self._ask(lambda thread: thread.problems())
        return "it does not answer" if problems is None else next(iter(problems), None)

    async def check_joining(self) -> None:
        """Until it has joined, Faust does not visit the consumer, so a refusal would go unseen."""
        await self._ask(lambda thread: thread.poll())

    async def finish_rounds(self, seconds: float) -> None:
        """Let the rounds under way end, so that the next owner has nothing to send again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for feed in self.feeds.values():
                    async with feed.turn:
                        await feed.reader.finish()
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


def _credentials(settings: BusSettings) -> Any:
    context = kafka_tls(settings)
    if settings.kafka_mechanism == "OAUTHBEARER":
        return faust.OAuthCredentials(oauth_cb=AsyncTokens(Tokens(settings)), ssl_context=context)
    if settings.kafka_password:
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password.get_secret_value(),
            mechanism=settings.kafka_mechanism,
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)
