"""The commit protocol, which makes an agent's rounds happen exactly once.

The order of a commit, and what becomes of a crash after each step:

1. Run the agent's step. Nothing has left this process, so the next owner does it again.
2. Commit to Redis, in one script: progress, state, the step's writes, and the outbox. The next
   owner of any of these partitions sends the outbox before anything else.
3. Send the outbox, and wait for Kafka to confirm it. The next owner sends it again: the next
   agent drops the blocks by their numbers, and public messages repeat unchanged.
4. Clear the outbox.
5. Let the consumer group's offsets follow. They only show lag, and a Redis gone back.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from aiokafka.errors import (
    BrokerResponseError,
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    TopicAuthorizationFailedError,
)
from faust.exceptions import ProducerSendError
from redis import RedisError

from pipeline.bus.delivery import outbox
from pipeline.bus.delivery.outbox import OutgoingMessage
from pipeline.bus.delivery.partitions import OwnedPartition, journal_writes
from pipeline.bus.kafka.connections import denied
from pipeline.bus.kafka.faust_adapter import RoleApp
from pipeline.bus.outage import Outage
from pipeline.bus.redis.connection import can_pass, failure
from pipeline.bus.redis.store import HOW_TO_RECOVER, Claim, Progress, Store, Write
from pipeline.bus.step import Output
from pipeline.bus.topics import topic_name
from pipeline.errors import RarepathError

RETRY_SECONDS = 0.5

T = TypeVar("T")
log = logging.getLogger(__name__)


class Commit(NamedTuple):
    moves: list[tuple[Claim, Progress]]
    writes: list[Write]
    expected: dict[str, bytes]
    messages: list[OutgoingMessage]
    outbox_key: str | None


class Committer:
    def __init__(self, topic: str, store: Store, app: RoleApp) -> None:
        self.topic, self._store, self._app = topic, store, app
        self._name, settings = topic_name(store.settings, topic), store.settings
        who = f"the agent on {self._name}"
        self.redis_outage = Outage(who, f"Redis at {settings.redis_address}")
        self.kafka_outage = Outage(who, f"Kafka at {settings.kafka}")

    async def take_over(self, partition: int, group_offset: int) -> tuple[Claim, list[bytes]]:
        """Fence off the last owner, and send what it left. Returns the state's journal too."""
        claim, entries = await self.stored(self._store.claim, self.topic, partition)
        if group_offset > claim.progress.offset:
            raise RarepathError(
                f"Redis is an older copy: it has partition {partition} of {self._name} at offset "
                f"{claim.progress.offset}, but it was read to {group_offset}. {HOW_TO_RECOVER}"
            )
        if (key := claim.progress.outbox) and (left := await self.stored(self._store.get, key)):
            await self._send(await self._refitted(outbox.unpack(left), key), key)
        return claim, entries

    def plan(
        self,
        owned: Collection[OwnedPartition],
        stepped: set[int],
        output: Output,
        watermark: float | None,
    ) -> Commit | None:
        """Gather the writes of a round, if it changed anything."""
        moves = [
            (each.claim, progress)
            for each in owned
            if (progress := each.progress()) != each.claim.progress or each.partition in stepped
        ]
        if not moves:
            return None
        writes = journal_writes(p.journal for p in owned if p.journal and p.partition in stepped)
        # The first partition numbers the blocks for all of them.
        first, layout = moves[0][0], self._store.layout
        number = (layout.epoch, first.commits + 1)
        messages = outbox.encode_output(
            output, layout.partitions, first.name, number, watermark, self._app.limit
        )
        key = f"outbox:{first.name}:{first.commits + 1}" if messages else None
        if key:
            writes.append(Write("SET", key, outbox.pack(messages)))
        for name, value in output.values.items():
            writes.append(Write("DEL" if value is None else "SET", name, value))
        writes += (Write("HSET", name, fields) for name, fields in output.fields.items())
        for name, amounts in output.increments.items():
            if texts := {field: str(int(amount)) for field, amount in amounts.items() if amount}:
                writes.append(Write("HINCRBY", name, texts))
        if not writes and all(progress == claim.progress for claim, progress in moves):
            return None
        moves = [(claim, replace(progress, outbox=key)) for claim, progress in moves]
        return Commit(moves, writes, output.expected, messages, key)

    async def store(self, commit: Commit) -> None:
        await self.stored(self._store.commit, commit.moves, commit.writes, commit.expected)

    async def send(self, commit: Commit) -> None:
        if commit.outbox_key:
            await self._send(commit.messages, commit.outbox_key)

    async def stored(self, call: Callable[..., T], *arguments: Any) -> T:
        """Call Redis until it answers, or refuses for good."""
        while True:
            try:
                answer = await asyncio.to_thread(call, *arguments)
            except RedisError as error:
                await self.wait_out(error)
            else:
                self.redis_outage.end()
                return answer

    async def wait_out(self, error: RedisError) -> None:
        if not can_pass(error):
            raise failure(self._store.settings, error) from None
        self.redis_outage.begin(error)
        await asyncio.sleep(RETRY_SECONDS)

    async def _refitted(self, left: list[OutgoingMessage], key: str) -> list[OutgoingMessage]:
        """The outbox under today's limit. It is stored first, so all owners send the same."""
        limit = self._app.limit
        if all(message.size <= limit for message in left):
            return left
        pieces = list(outbox.cut_to(left, limit))
        fitting = [message for message in pieces if message.size <= limit]
        if oversized := len(pieces) - len(fitting):
            log.error("%s: dropped %d rows or messages too large for Kafka", key, oversized)
        await self.stored(self._store.replace_outbox, key, outbox.pack(fitting), oversized)
        return fitting

    async def _send(self, messages: list[OutgoingMessage], outbox_key: str) -> None:
        for batch in outbox.ordered_batches(messages):
            while True:
                try:
                    await self._deliver(batch)
                    break
                except (KafkaError, ProducerSendError) as error:
                    cause = error.__cause__ if isinstance(error, ProducerSendError) else error
                    if isinstance(cause, BrokerResponseError) and not cause.retriable:
                        raise self._refusal(cause, batch) from None
                    self.kafka_outage.begin(f"cannot send: {cause or error!r}")
                    await asyncio.sleep(RETRY_SECONDS)
        self.kafka_outage.end()
        await self.stored(self._store.redis.delete, self._store.key(outbox_key))

    def _refusal(self, error: BrokerResponseError, batch: list[OutgoingMessage]) -> RarepathError:
        topics = " or ".join(sorted({topic_name(self._store.settings, m.topic) for m in batch}))
        if isinstance(error, TopicAuthorizationFailedError):
            return denied(f"Write on the topic {topics}")
        if isinstance(error, MessageSizeTooLargeError | RecordListTooLargeError):
            return RarepathError(
                f"the topic {topics} takes smaller messages than {self._app.limit:,} bytes. Start "
                "this worker again: with DescribeConfigs on the topic, it will read the limit"
            )
        return RarepathError(f"Kafka refuses messages for the topic {topics}: {error!r}")

    async def _deliver(self, batch: list[OutgoingMessage]) -> None:
        names = {topic: topic_name(self._store.settings, topic) for topic, *_ in batch}
        send = self._app.producer.send
        receipts = [
            await send(names[topic], key, value, partition, None, None)
            for topic, partition, key, value in batch
        ]
        for outcome in await asyncio.gather(*receipts, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
