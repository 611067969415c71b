"""What an agent asks of Kafka, and what it gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.bus.step import Message

MESSAGE_OVERHEAD = 300  # bytes that Python adds to each


@dataclass(frozen=True)
class Want:
    offset: int
    size: int  # bytes; the last message may go beyond


@dataclass(frozen=True)
class Request:
    wants: Mapping[int, Want]  # by partition
    weigh: Callable[[bytes], int]
    pause: float  # seconds before it is made
    wait: float  # seconds at most, for a first message
    gather: float  # seconds at most, for more while they keep coming


@dataclass
class Fetched:
    """One partition's share of a fetch: all that can be read from `start` to just before `end`."""

    start: int
    end: int
    messages: list[Message] = field(default_factory=list)
    size: int = 0
    lost: int = 0  # offsets from `start` on that retention had removed
    behind: bool = True
    last_size: int = 0  # the bytes that the last message added to `size`

    def room(self, want: Want) -> int:
        """The bytes that would be left after another message like the last. A block is large."""
        return want.size - self.size - self.last_size


@dataclass(frozen=True)
class Fetch:
    assigned: frozenset[int]
    parts: Mapping[int, Fetched]

    def has_news(self, partition: int) -> bool:
        part = self.parts.get(partition)
        return part is not None and (part.end != part.start or part.behind)


class Reader(Protocol):
    """An agent, as its Faust app sees it."""

    topic: str
    finished: dict[int, int]

    def request(self) -> Request: ...

    async def handle(self, fetch: Fetch) -> None: ...

    async def finish(self) -> None: ...
