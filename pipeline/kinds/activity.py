"""An activity, which is what an alert's findings of one kind add up to, and its phrases."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pipeline.identity.peers import describe_peer
from pipeline.words import counted, size, span

Record = dict[str, Any]  # the row of a finding

MAX_COUNTED = 256  # distinct peers or ports; one more is kept, to show that there were more
REQUEST_BYTES = 1000
MOSTLY = 0.8  # the share from which a sentence says "most" or "mostly"
# The measures that sentences quote. Every row of a flow's finding has them.
QUOTED = (
    "period", "jitter", "sent", "received", "held", "lasted", "names", "name_bytes", "unresolved",
    "pace", "logins", "tried", "peer_clients", "outside_peers", "added_bytes",
)  # fmt: skip


@dataclass
class Activity:
    """It takes bounded memory, and does not depend on the order in which records arrive."""

    kind: str
    records: int
    sent: float  # bytes, from the sources
    start: float  # event time
    end: float
    first: Record
    peak: Record
    last: Record
    ports: dict[str, int] = field(default_factory=dict)  # records of each
    peers: dict[str, int] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)  # of its hosts
    failed: int = 0
    highest: dict[str, float] = field(default_factory=dict)  # of each quoted measure
    overlap: int = 0  # records that the alert's other activities may have counted too

    def merge(self, other: "Activity") -> None:
        self.records += other.records
        self.overlap += other.overlap
        self.sent += other.sent
        self.failed += other.failed
        self.highest |= {n: max(v, self.highest.get(n, v)) for n, v in other.highest.items()}
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.first = min(self.first, other.first, key=log_order)
        self.peak = min(self.peak, other.peak, key=lambda r: (-r["score"], log_order(r)))
        self.last = max(self.last, other.last, key=log_order)
        self.ports = commonest(Counter(self.ports) + Counter(other.ports))
        self.peers = commonest(Counter(self.peers) + Counter(other.peers))
        self.addresses = commonest(Counter(self.addresses) + Counter(other.addresses))

    @property
    def inbound(self) -> bool:
        return bool(self.peak["direction"] == "inbound")

    @property
    def is_outward(self) -> bool:
        return is_outward(self.peak)

    @property
    def mostly_failed(self) -> bool:
        return self.failed >= MOSTLY * sum(self.ports.values())

    @property
    def address(self) -> str:
        """The address of the activity's host."""
        return own_address(self.peak)

    @property
    def host_name(self) -> str | None:
        """The host's name by DHCP, if the logs have it."""
        return self.last.get("host_name") or self.first.get("host_name")

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def named_peers(self) -> str:
        return named(self.peers, "outside host" if self.inbound else "host")

    @property
    def named_ports(self) -> str:
        return named(self.ports, "port")

    @property
    def during(self) -> str:
        return f" in {span(self.seconds)}" if self.records > 1 and self.seconds >= 1 else ""

    @property
    def where(self) -> str:
        to = "from" if self.inbound else "to"
        return f"{to} {self.named_peers} on {self.named_ports}{self.during}"

    @property
    def connections(self) -> str:
        if "src_ip" not in self.peak:  # KDD rows
            return f"made {counted(self.records, 'connection')} on {named(self.ports, 'service')}"
        made = "received" if self.inbound else "made"
        return f"{made} {counted(self.records, 'connection')} {self.where}"

    @property
    def failures(self) -> str:
        if not self.mostly_failed:
            return ""
        if self.failed < sum(self.ports.values()):
            return ", and most failed"
        return ", and it failed" if self.records == 1 else ", and all failed"

    @property
    def usual_bytes(self) -> str:
        """A clause on how much is usually sent, unless that is no more than a request."""
        usual = self.peak["usual"]
        return f", where {size(usual)} a day is usual" if usual >= REQUEST_BYTES else ""

    @property
    def peer_note(self) -> str:
        """What is known of its peer, as a clause, if it has only one."""
        known = len(self.peers) == 1 and describe_peer(*outside_peer(self.peak))
        return f" ({known})" if known else ""


def is_outward(record: Record) -> bool:
    by_name = record.get("lookup") and record["query_domain"]
    return bool(by_name or record.get("direction") in ("outbound", "external"))


def own_address(record: Record) -> str:
    return str(record["dst_ip" if record["direction"] == "inbound" else "src_ip"])


def outside_peer(record: Record) -> tuple[str | None, str | None]:
    """The name and the address of a record's peer, if they are outside and can be trusted."""
    if record["direction"] == "inbound":
        return None, record["src_ip"]
    if record.get("lookup") and record["query_domain"]:
        return record["query_domain"], None
    if not is_outward(record):
        return None, None
    return None if record["unconfirmed"] else record["domain"], record["dst_ip"]


def log_order(record: Record) -> tuple[float, int]:
    """A key that sorts records by when they were logged, also those of different hosts."""
    return record["clock"], record["number"]


def commonest(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: MAX_COUNTED + 1])


def named(tally: dict[str, int], noun: str) -> str:
    """Name them if they are few, else count them."""
    if len(tally) <= 2:
        return " and ".join(tally)
    number = f"over {MAX_COUNTED}" if len(tally) > MAX_COUNTED else len(tally)
    first, count = next(iter(tally.items()))
    mostly = f" (mostly {first})" if count >= MOSTLY * sum(tally.values()) else ""
    return f"{number} {noun}s{mostly}"
