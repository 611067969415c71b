"""A path over hosts, as a `lateral` alert shows it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.kinds.activity import Record

MAX_HOPS = 16


class Step(NamedTuple):
    time: float
    source: str
    destination: str
    transport: str | None
    port: int | None
    surprise: float  # nats


@dataclass
class HostChain:
    steps: list[Step]
    surprise: float  # nats, of the whole path
    score: float
    usual: list[str]  # the most probable path between its ends, or nothing if there is none
    findings: list[Record] = field(default_factory=list)  # one for each step

    @property
    def hosts(self) -> list[str]:
        return [self.steps[0].source, *(step.destination for step in self.steps)]

    @property
    def strength(self) -> tuple[float, list[Step]]:
        """Orders chains, so that an alert keeps the same one in whatever order it got them."""
        return round(self.surprise, 6), self.steps
