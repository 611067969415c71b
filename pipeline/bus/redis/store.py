"""Redis, the authority on progress. Its keys, each after the namespace and a colon:

layout                      hash    version, epoch, input topic, partition counts
progress:TOPIC:PARTITION    hash    owner, commits, and a `Progress` as JSON
state:TOPIC:PARTITION       list    a dump of the step's state, then its changes
outbox:TOPIC:PARTITION:N    string  what commit N has yet to send
marks                       hash    how far in message time each input partition has been sent
counters                    hash    see `Output.count`

The detector's own keys are listed in docs/internals/delivery.md.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, NamedTuple, Self

import orjson
from redis import Redis, RedisError
from redis import TimeoutError as RedisTimeoutError

from pipeline.bus.redis.migrations import STEPS
from pipeline.bus.settings import BusSettings
from pipeline.bus.step import COUNTERS
from pipeline.errors import RarepathError

VERSION = len(STEPS) + 1
COMMIT_SCRIPT = files(__package__).joinpath("commit.lua").read_text("utf-8")
REPLICA_MILLISECONDS = 1000
HOW_TO_RECOVER = (
    "Put the newer data back, or stop all workers and run `rarepath init --recover` "
    "to go on without what was counted and learned since"
)


class FencedError(Exception):
    """Another worker has claimed a partition."""


class StaleError(Exception):
    """A value that the step expected has changed."""


@dataclass(frozen=True)
class NamespaceLayout:
    epoch: int  # rises whenever progress starts anew, so that no block number is used twice
    input_topic: str
    partitions: dict[str, int]  # of each internal topic, as blocks are routed


@dataclass(frozen=True)
class Progress:
    offset: int = 0  # the next to read
    time: float = 0.0  # the latest message time so far
    seen: dict[str, list[int]] = field(default_factory=dict)  # each producer's last block number
    held: dict[str, float] = field(default_factory=dict)  # see `Holdback.unfinished`
    outbox: str | None = None  # the key of the last commit's outbox

    @classmethod
    def parse(cls, text: bytes | None) -> Self:
        return cls(**orjson.loads(text or b"{}"))

    @property
    def first_unfinished(self) -> int:
        return min(map(int, self.held), default=self.offset)


@dataclass
class Claim:
    """The right to commit for a partition, until someone else claims it."""

    name: str  # TOPIC:PARTITION
    owner: str
    commits: int
    progress: Progress


class Write(NamedTuple):
    command: str  # SET, RPUSH, HSET, HINCRBY or DEL
    key: str
    argument: bytes | dict[str, str] | None = None


def read_layout(redis: Redis, settings: BusSettings) -> NamespaceLayout | None:
    stored: Any = redis.hgetall(f"{settings.namespace}:layout")
    if not stored:
        return None
    if int(stored[b"version"]) > VERSION:
        raise RarepathError(
            f"namespace {settings.namespace!r} in Redis has layout {int(stored[b'version'])}, "
            f"and this rarepath knows up to {VERSION}: upgrade it"
        )
    return NamespaceLayout(
        int(stored[b"epoch"]), stored[b"input_topic"].decode(), orjson.loads(stored[b"partitions"])
    )


def with_input_topic(settings: BusSettings, layout: NamespaceLayout | None) -> BusSettings:
    """The settings with the namespace's input topic, which only the first `init` is told."""
    return settings.model_copy(update={"input_topic": layout.input_topic}) if layout else settings


class Store:
    """One namespace. A step may read through `redis` and `key`, and writes through its `Output`."""

    def __init__(
        self, redis: Redis, settings: BusSettings, layout: NamespaceLayout | None = None
    ) -> None:
        layout = layout or read_layout(redis, settings)
        if layout is None:
            raise RarepathError(
                f"Redis at {settings.redis_address} holds no namespace {settings.namespace!r}: "
                "run `rarepath init`"
            )
        if settings.input_topic not in (None, layout.input_topic):
            raise RarepathError(
                f"namespace {settings.namespace!r} reads the topic {layout.input_topic!r}, not "
                f"{settings.input_topic!r}: leave input_topic out, or use another namespace"
            )
        self.redis: Any = redis  # redis-py's annotations mix its two kinds of client
        self.settings = with_input_topic(settings, layout)
        self.layout = layout
        self._commit = redis.register_script(COMMIT_SCRIPT)

    def key(self, name: str) -> str:
        return f"{self.settings.namespace}:{name}"

    def get(self, name: str) -> bytes:
        """A string, which is empty if there is none."""
        return self.redis.get(self.key(name)) or b""

    def counters(self, name: str = COUNTERS) -> dict[str, int]:
        stored = self.redis.hgetall(self.key(name))
        return {name.decode(): int(count) for name, count in stored.items()}

    def progress(self, topic: str, partition: int) -> Progress:
        return Progress.parse(self.redis.hget(self.key(f"progress:{topic}:{partition}"), "at"))

    def begin_epoch(self, starts: dict[tuple[str, int], Progress]) -> None:
        """Write the layout, and move these partitions, in one transaction."""
        layout = {
            "epoch": self.layout.epoch,
            "input_topic": self.layout.input_topic,
            "partitions": orjson.dumps(self.layout.partitions),
        }
        with self.redis.pipeline() as commands:
            commands.hset(self.key("layout"), mapping=layout)
            commands.hsetnx(self.key("layout"), "version", VERSION)  # only `upgrade` raises it
            for (topic, partition), progress in starts.items():
                commands.hset(
                    self.key(f"progress:{topic}:{partition}"), "at", orjson.dumps(progress)
                )
            commands.execute()

    def upgrade(self, added: Mapping[str, int]) -> None:
        """Migrate the keys to today's layout, and take in these internal topics."""

        def attempt(commands: Any) -> None:
            self.check([])
            version, stored = commands.hmget(self.key("layout"), "version", "partitions")
            self.layout = replace(self.layout, partitions={**added, **orjson.loads(stored)})
            commands.multi()
            for step in STEPS[int(version) - 1 :]:
                step(self.redis, commands, self.key, self.layout.partitions)
            fields = {"version": VERSION, "partitions": orjson.dumps(self.layout.partitions)}
            commands.hset(self.key("layout"), mapping=fields)

        self.redis.transaction(attempt, self.key("layout"))

    def claim(self, topic: str, partition: int) -> tuple[Claim, list[bytes]]:
        """Fence off the partition's last owner. Returns the journal of its state too."""
        self.check([])  # a claim must not write to a Redis that was emptied
        name, owner = f"{topic}:{partition}", secrets.token_hex(8)
        with self.redis.pipeline(transaction=False) as commands:
            commands.execute_command("MULTI")
            commands.hset(self.key(f"progress:{name}"), "owner", owner)
            commands.hmget(self.key(f"progress:{name}"), "commits", "at")
            commands.lrange(self.key(f"state:{name}"), 0, -1)
            commands.execute_command("EXEC")
            # The new owner sends the last commit's outbox, so the replicas must have that commit.
            answers = self._confirmed(commands)
        if error := next((each for each in answers if isinstance(each, RedisError)), None):
            raise error
        _, (commits, progress), journal = answers
        return Claim(name, owner, int(commits or 0), Progress.parse(progress)), journal

    def replace_outbox(self, name: str, packed: bytes, oversized: int) -> None:
        """Replace an outbox, unless it has been sent and cleared meanwhile."""
        if self.redis.set(self.key(name), packed, xx=True) and oversized:
            self.redis.hincrby(self.key(COUNTERS), "oversized", oversized)

    def check(self, claims: Iterable[Claim]) -> None:
        """Raise what a commit would raise."""
        self._run(claims, [], {})

    def commit(
        self,
        moves: Sequence[tuple[Claim, Progress]],
        writes: Iterable[Write],
        expected: Mapping[str, bytes] | None = None,
    ) -> None:
        """Move the partitions on and make the writes, atomically. Safe to repeat after an error."""
        steps = [
            Write(
                "HSET",
                f"progress:{claim.name}",
                {"commits": str(claim.commits + 1), "at": orjson.dumps(progress).decode()},
            )
            for claim, progress in moves
        ]
        self._run([claim for claim, _ in moves], [*steps, *writes], expected or {})
        for claim, progress in moves:
            claim.commits += 1
            claim.progress = progress

    def _run(
        self, claims: Iterable[Claim], writes: Iterable[Write], expected: Mapping[str, bytes]
    ) -> None:
        keys, blobs = {"layout": 1}, [*expected.values()]

        def place(key: str) -> int:
            return keys.setdefault(key, len(keys) + 1)

        fences = [(place(f"progress:{c.name}"), c.owner, c.commits) for c in claims]
        expects = [(place(key), number) for number, key in enumerate(expected, 2)]
        planned: list[tuple[str, int, object]] = []
        for command, key, argument in writes:
            if isinstance(argument, bytes):
                blobs.append(argument)
                planned.append((command, place(key), len(blobs) + 1))
            else:
                planned.append((command, place(key), argument))
        epoch = str(self.layout.epoch)
        plan = {"epoch": epoch, "fences": fences, "expects": expects, "writes": planned}
        arguments = [self.key(key) for key in keys], [orjson.dumps(plan), *blobs]
        replicated = planned and self.settings.redis_replicas
        verdict = self._replicated(*arguments) if replicated else self._commit(*arguments)
        where = f"Redis at {self.settings.redis_address}"
        if verdict == b"fenced":
            raise FencedError
        if verdict == b"stale":
            raise StaleError
        if verdict == b"emptied":
            raise RarepathError(
                f"{where} was emptied or set up anew. Restore its data or run `rarepath init`, "
                "then start the workers again"
            )
        if verdict == b"rewound":
            raise RarepathError(f"{where} has gone back to an older copy. {HOW_TO_RECOVER}")

    def _replicated(self, keys: list[str], arguments: list[bytes]) -> Any:
        with self.redis.pipeline(transaction=False) as commands:
            self._commit(keys, arguments, commands)
            return self._confirmed(commands)

    def _confirmed(self, commands: Any) -> Any:
        """Run a pipeline that writes, and return its last answer.

        Until enough replicas have the writes, this fails as a lost connection does.
        """
        if not (wanted := self.settings.redis_replicas):
            return commands.execute()[-1]
        # WAIT covers only its own connection.
        *_, answer, replicas = commands.wait(wanted, REPLICA_MILLISECONDS).execute()
        if replicas < wanted:
            raise RedisTimeoutError(f"{replicas} of {wanted} replicas have confirmed a commit")
        return answer
