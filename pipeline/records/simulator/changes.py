"""Harmless changes that reach many hosts, as when an administrator rolls something out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.durations import HOUR, MINUTE
from pipeline.errors import RarepathError
from pipeline.records.simulator import addresses
from pipeline.records.simulator.addresses import IPV6, Server
from pipeline.records.simulator.benign import Piece, at_desk, parts_of, ticks
from pipeline.records.simulator.connections import (
    NUMBERS,
    PROFILES,
    REJECTED,
    Rows,
    client_ports,
    connect,
)
from pipeline.records.simulator.office import Office, Shifts
from pipeline.records.simulator.sessions import SESSIONS, play

NEW_SERVER, CLOUD_APP, PROXY, DNS_OVER_TLS = "new-server", "cloud-app", "proxy", "dns-over-tls"
CHANGES = (NEW_SERVER, CLOUD_APP, PROXY, DNS_OVER_TLS)
SERVER_SESSIONS = 2.0  # an hour at the desk
POLL_PERIOD, POLL_JITTER = 5 * MINUTE, 2.0
WEB_PORTS = (80, 443)
PROXY_DELAY = 0.002  # seconds from a client's connection to the proxy's own


@dataclass(frozen=True)
class Change:
    kind: str  # one of CHANGES
    at: float  # seconds from the start of the run
    share: float = 1.0  # the share of the workstations that take part
    over: float = 4 * HOUR  # each of them changes, for good, at some time within so many seconds

    def __post_init__(self) -> None:
        if self.kind not in CHANGES:
            raise RarepathError(
                f"no change is named {self.kind!r}; choose from {', '.join(CHANGES)}"
            )
        if not (0 <= self.at < math.inf and 0 <= self.over < math.inf and 0 < self.share <= 1):
            raise RarepathError(f"{self} needs times of 0 or more, and a share above 0 and up to 1")


class Rollout:
    """One change in one office. It adds connections, or sends the usual ones another way."""

    def __init__(self, office: Office, change: Change) -> None:
        self.office, self.kind, self.name = office, change.kind, repr(change)
        self.rng = office.random(change.kind, f"{change.at:f}")
        self.begin = office.start + change.at
        chosen = self.rng.permutation(office.hosts)[: math.ceil(change.share * office.hosts)]
        self.since = np.full(addresses.OUTSIDE, math.inf)  # by address
        delays = self.rng.uniform(0, change.over, len(chosen))
        self.since[office.workstations[chosen]] = self.begin + delays
        self.phase = self.rng.random(office.hosts)

    def pieces(self) -> Iterator[Piece]:
        """The connections that it adds."""
        if draw := {NEW_SERVER: self._sessions, CLOUD_APP: self._polls}.get(self.kind):
            for day in self.office.calendar(self.begin):
                usual = self.office.shifts(day)
                arrive = np.clip(self.since[self.office.workstations], usual.arrive, usual.leave)
                for begin, end in parts_of(day, self.office):
                    yield begin, draw(usual._replace(arrive=arrive), begin, end)

    def rerouted(self, rows: Rows) -> Rows:
        """The ordinary connections as they are with this change."""
        if self.kind not in (PROXY, DNS_OVER_TLS):
            return rows
        since = self.since[rows["src"] % IPV6 % addresses.OUTSIDE]
        changed = addresses.is_inside(rows["src"]) & (since <= rows["ts"])
        if self.kind == DNS_OVER_TLS:
            changed &= rows["profile"] == NUMBERS["dns"]
            new = connect("dns over tls", self.rng, rows["ts"][changed], rows["src"][changed])
        else:
            changed &= np.isin(rows["dst_port"], WEB_PORTS) & ~addresses.is_inside(rows["dst"])
            new = self._through_proxy(rows[changed])
        return np.concatenate([rows[~changed], new])

    def _sessions(self, shifts: Shifts, begin: float, end: float) -> Rows:
        times, host = at_desk(self.rng, shifts, SERVER_SESSIONS * shifts.effort, begin, end)
        clients = self.office.workstations[host]
        return np.concatenate(list(play(SESSIONS["new server"], self.rng, times, clients)))

    def _polls(self, shifts: Shifts, begin: float, end: float) -> Rows:
        period = np.full(self.office.hosts, POLL_PERIOD)
        times, host = ticks(period, self.phase, shifts.arrive < shifts.leave, begin, end)
        in_use = (shifts.arrive[host] <= times) & (times < shifts.leave[host])
        times += self.rng.uniform(0, POLL_JITTER, len(times))
        return connect("cloud", self.rng, times[in_use], self.office.workstations[host[in_use]])

    def _through_proxy(self, web: Rows) -> Rows:
        """Both legs: from the client to the proxy, and from the proxy to the site."""
        proxy = Server.PROXY + web["src"] // IPV6 * IPV6
        inner, outer = web.copy(), web.copy()
        inner["dst"], inner["dst_port"] = proxy, PROFILES["proxy"].port
        inner["profile"] = NUMBERS["proxy"]
        outer["src"], outer["src_port"] = proxy, client_ports(self.rng, len(web))
        outer["ts"] = (web["ts"] + PROXY_DELAY).round(6)
        # The proxy itself is always there, so a site's failure shows on the outer leg alone.
        failed = web["state"] >= REJECTED
        inner[failed] = connect("proxy", self.rng, web["ts"][failed], web["src"][failed])
        return np.concatenate([inner, outer])
