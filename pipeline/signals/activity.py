"""Kinds of activity, what flagged records of one kind add up to, and the phrases that tell it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipeline.words import counted, iso_minute, span

Record = dict[str, Any]

COUNTED = 256  # distinct peers or ports; one more is kept, to show that there were more
MOSTLY = 0.8
FEW_CLIENTS = 5
RECENTLY = 60.0  # seconds; a peer first seen this shortly before an activity came with it
SEVERAL = 10  # records; fewer are no scan, and not worth a second sentence


@dataclass(frozen=True)
class Kind:
    name: str  # the alert's `rule.name`
    rank: int  # where two specific kinds are flagged, the lower rank is the name
    # What the host did, as in "10.0.0.5 {sentence}.": what was measured, then what it resembles.
    sentence: Callable[["Activity"], str]
    # A specific activity also makes its records novel or repetitive, so it is named first.
    specific: bool = False
    habitual: bool = True  # a relation that does it for days is excused
    of_host: bool = False  # one alert holds all that a host does of it, whatever the peers
    notable_from: int = 1  # records that earn a specific one a sentence beside the main one
    early: pl.Expr | None = None  # how its records look before the evidence has built up
    peer: str | None = None  # the column that names its peer, if that is not the server
    remark: str = "unlike the usual traffic"  # its sentence for KDD rows


@dataclass
class Activity:
    """It takes bounded memory, and does not depend on the order in which records arrive."""

    kind: str
    records: int
    total_score: float
    sent: float  # bytes, from the sources
    start: float  # event time
    end: float
    first: Record
    peak: Record
    last: Record
    ports: dict[str, int] = field(default_factory=dict)  # records of each
    peers: dict[str, int] = field(default_factory=dict)
    failed: int = 0
    highest: dict[str, float] = field(default_factory=dict)  # of each quoted measure

    def merge(self, other: "Activity") -> None:
        self.records += other.records
        self.total_score += other.total_score
        self.sent += other.sent
        self.failed += other.failed
        self.highest |= {n: max(v, self.highest.get(n, v)) for n, v in other.highest.items()}
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.first = min(self.first, other.first, key=logged)
        self.peak = min(self.peak, other.peak, key=lambda r: (-r["score"], logged(r)))
        self.last = max(self.last, other.last, key=logged)
        self.ports = commonest(Counter(self.ports) + Counter(other.ports))
        self.peers = commonest(Counter(self.peers) + Counter(other.peers))

    @property
    def inbound(self) -> bool:
        return bool(self.peak["direction"] == "inbound")

    @property
    def host(self) -> str:
        return str(self.peak["dst_ip" if self.inbound else "src_ip"])

    @property
    def host_name(self) -> str | None:
        """As DHCP gave it, if the logs tell."""
        return self.last.get("host_name") or self.first.get("host_name")

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def named_peers(self) -> str:
        return named(self.peers, self.records, "outside host" if self.inbound else "host")

    @property
    def named_ports(self) -> str:
        return named(self.ports, self.records, "port")

    @property
    def during(self) -> str:
        return f" in {span(self.seconds)}" if self.records > 1 and self.seconds >= 1 else ""

    @property
    def where(self) -> str:
        to = "from" if self.inbound else "to"
        return f"{to} {self.named_peers} on {self.named_ports}{self.during}"

    @property
    def connections(self) -> str:
        made = "received" if self.inbound else "made"
        return f"{made} {counted(self.records, 'connection')} {self.where}"

    @property
    def failures(self) -> str:
        if self.failed < MOSTLY * self.records:
            return ""
        if self.failed < self.records:
            return ", and most failed"
        return ", and it failed" if self.records == 1 else ", and all failed"

    @property
    def rarity(self) -> str:
        """What sets its peer apart, as a clause, if it has one peer that few hosts use."""
        others: int | None = self.first.get("peer_clients")
        since = self.first.get("peer_first_seen")
        if others is None or len(self.peers) > 1 or self.inbound or others > FEW_CLIENTS:
            return ""
        if self.failed >= MOSTLY * self.records:  # only answered clients are counted
            return ""
        if since is None or not since < self.start - RECENTLY:
            return "; no other host had talked to it" * (others == 0)
        users = counted(int(others), "other host") if others else "no other host"
        verb = "talk" if others > 1 else "talks"
        return f"; {users} {verb} to it, and it was first seen at {iso_minute(since)}"


def logged(record: Record) -> tuple[float, int]:
    """Orders records, also those of different hosts."""
    return record["clock"], record["number"]


def commonest(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: COUNTED + 1])


def named(tally: dict[str, int], records: int, noun: str) -> str:
    """Name them if they are few, else count them."""
    if len(tally) <= 2:
        return " and ".join(tally)
    number = f"over {COUNTED}" if len(tally) > COUNTED else len(tally)
    first, count = next(iter(tally.items()))
    mostly = f" (mostly {first})" if count >= MOSTLY * records else ""
    return f"{number} {noun}s{mostly}"
