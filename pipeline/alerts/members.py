"""The hosts that take part in an alert: how many, and which came first."""

from dataclasses import dataclass, field
from typing import NamedTuple

EARLIEST = 32  # hosts that are kept by name
SKETCHED = 1024  # hosts that are counted exactly; more are estimated, to about 3%
MANY_HOSTS = 5  # This many hosts that do the same thing are a rollout or an outbreak.


class Member(NamedTuple):
    time: float  # when the host's first record in the alert began
    host: str  # the device's id
    address: str  # the peer's address in that record
    ip: str = ""  # its own address in that record


@dataclass
class Members:
    """It takes bounded memory, and does not depend on the order in which hosts arrive."""

    earliest: list[Member] = field(default_factory=list)
    # The lowest of the hosts' 64-bit keys. The more hosts there are, the closer these lie to 0.
    keys: list[int] = field(default_factory=list)
    latest: float = 0.0  # when the last of them joined
    records: int = 0  # The estimated number of hosts never exceeds this number of their records.

    def merge(self, other: "Members") -> None:
        self.records += other.records
        before = self.keys
        self.keys = sorted({*before, *other.keys})[: SKETCHED + 1]
        if self.keys != before:
            self.latest = max(self.latest, other.latest)
        firsts: dict[str, Member] = {}
        for member in sorted([*self.earliest, *other.earliest]):
            firsts.setdefault(member.host, member)
        self.earliest = list(firsts.values())[:EARLIEST]

    def backdate(self, host: str, time: float) -> None:
        """The host had begun by this time, though it was flagged only later."""
        self.earliest = sorted(
            member._replace(time=min(member.time, time)) if member.host == host else member
            for member in self.earliest
        )

    @property
    def count(self) -> int:
        if len(self.keys) <= SKETCHED:
            return len(self.keys)
        return max(min(round(SKETCHED * 2**64 / self.keys[-1]), self.records), len(self.keys))

    def __str__(self) -> str:
        if self.count <= SKETCHED:
            return f"{self.count:,} hosts"
        return f"about {float(f'{self.count:.2g}'):,.0f} hosts"
