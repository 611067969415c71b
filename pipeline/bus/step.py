"""What a step is given, and what it may do. The runner makes an exactly-once agent of it.

A step is called with one batch for each of its partitions that has input, and describes its
effects in an `Output`. They and its changes of state are committed together or not at all. A
step may be called again with the same input, so it must have no other effect.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Integers

MESSAGE_TIME = "message_time"  # the column that carries `Batch.times` to an agent that merges
COUNTERS = "counters"

# Held during work that needs much memory, so that the peaks of a worker's threads do not add up.
LargeWork = AbstractContextManager[object]
ANY_TIME: LargeWork = nullcontext()


class Message(Protocol):
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None


class State(Protocol):
    """What a step remembers about one partition."""

    def dump(self) -> bytes:
        """The whole state."""

    def changes(self) -> bytes | None:
        """What changed since the last call, or since `apply`; empty if nothing did.

        None has the whole state stored anew.
        """

    def apply(self, data: bytes, /) -> None:
        """Take in a dump, or the changes that followed one."""


@dataclass
class Batch:
    """One partition's new input, in order. It has none on a tick."""

    partition: int
    state: Any
    now: float  # seconds since the epoch
    # From the input topic: the messages and their times in seconds, which never go back.
    messages: Sequence[Message] = ()
    times: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    # From any other topic: the frames that were sent to this partition, each once, by type.
    frames: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    backlog: bool = False  # whether the blocks that have come lately are of a backlog


def received(batches: Iterable[Batch], block_type: str) -> Iterator[pl.DataFrame]:
    """The rows of one type, in order. They are one frame unless their releases differ."""
    frames = (frame for batch in batches for frame in batch.frames.get(block_type, ()))
    for _, alike in groupby(frames, key=lambda frame: frame.dtypes):
        yield pl.concat(alike, rechunk=True)


class Output:
    """The effects of one call. Topics and Redis keys are named without the namespace."""

    def __init__(self) -> None:
        self.frames: defaultdict[str, list[tuple[pl.DataFrame, Integers]]] = defaultdict(list)
        self.messages: list[tuple[str, bytes | None, bytes]] = []
        self.increments: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.fields: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.values: dict[str, bytes | None] = {}
        self.expected: dict[str, bytes] = {}
        self.needs_merging = True  # false if no two input partitions share an entity

    def send(self, block_type: str, frame: pl.DataFrame, shards: ArrayLike = 0) -> None:
        """Send each row to partition `shard % partitions` of the type's topic, keeping order."""
        if frame.height:
            numbers = np.asarray(shards).astype(np.int64, casting="same_kind")
            self.frames[block_type].append((frame, np.broadcast_to(numbers, frame.height)))

    def publish(self, topic: str, messages: Iterable[tuple[bytes | None, bytes]]) -> None:
        """Send (key, value) pairs to a public topic. A crash may repeat them, byte for byte."""
        self.messages += ((topic, key, value) for key, value in messages)

    def count(self, **amounts: int) -> None:
        """Add to the counters that `Store.counters` reads."""
        self.increment(COUNTERS, amounts)

    def increment(self, key: str, amounts: Mapping[str, int]) -> None:
        """Add to the fields of a Redis hash. One that comes to zero is removed."""
        self.increments[key].update(amounts)

    def put(self, key: str, fields: Mapping[str, str]) -> None:
        """Write fields of a Redis hash."""
        self.fields[key].update(fields)

    def expect(self, key: str, value: bytes) -> None:
        """Commit only if a Redis string still has this value, which is empty for none.

        Otherwise the step runs again, from the stored state.
        """
        self.expected[key] = value

    def set(self, key: str, value: bytes | None) -> None:
        """Write a Redis string, or with None delete the key. Deletions come before increments."""
        self.values[key] = value


@dataclass(frozen=True)
class Agent:
    topic: str  # what it reads, which also gives its role: see pipeline.bus.topics
    step: Callable[[list[Batch], Output], None]  # runs in a thread, never twice at once
    new_state: Callable[[int], State] | None = None  # given the partition
    tick: float | None = None  # seconds; this often, every partition gets a batch, if an empty one
    merge: bool = False  # give each batch one frame, in the order of its MESSAGE_TIME column
    # Whether alerts wait for it. If not, its live rounds are fewer and larger.
    latency_sensitive: bool = True
    # Whether its steps run beside those of the other agents, which otherwise take turns.
    in_background: bool = False
    # Given a block's type and frame, the frame as the step expects it.
    read: Callable[[str, pl.DataFrame], pl.DataFrame] = lambda _, frame: frame
    # Told all of the worker's partitions whenever they change, before it gets their states.
    on_assignment: Callable[[frozenset[int]], None] = lambda _: None
    ready: Callable[[], bool] = lambda: True  # while it is false, the input topic's messages wait
    share: Callable[[], float] = lambda: 1.0  # of a full round, to fetch next
    longest_step: float = 60.0  # seconds, after which the worker counts as stuck
