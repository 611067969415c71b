"""One attack on one network: its time, its host, and the connections that it can make."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pipeline.durations import MINUTE
from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN
from pipeline.records.simulator.addresses import strangers, table
from pipeline.records.simulator.connections import FLAWLESS, PROFILES, Profile, unaddressed
from pipeline.records.simulator.frames import as_frame
from pipeline.records.simulator.names import QUALITIES, THINGS
from pipeline.records.simulator.network import WEB_PORTS, Network, NoPlaceError, Site
from pipeline.records.simulator.office import Times

NEW_APP = "new-app"
PIECE = 20_000  # starts drawn at once, however long an attack lasts
NAMED_SHARE = 0.6  # of attackers' servers; the others are called by their address
DNS_TTL = 5 * MINUTE
LOOKUP_SECONDS = 0.05  # from a lookup to the connection that needed it
DNS_OVERHEAD = 18  # bytes of a question beside its name

Frames = Iterator[pl.DataFrame]  # in order of time
T = TypeVar("T")


class Stage(NamedTuple):
    """The truth about an attack, or about one stage of an intrusion."""

    name: str  # the label of its records, unless they are benign
    begin: float  # seconds since the epoch
    end: float
    hosts: tuple[str, ...]  # who does it; a lateral chain's path; the victim of an outsider
    inbound: bool = False

    @property
    def label(self) -> str:
        return BENIGN if self.name == NEW_APP else self.name

    def __str__(self) -> str:
        return f"{self.name} {'against' if self.inbound else 'from'} {' to '.join(self.hosts)}"


Stages = list[tuple[Stage, Frames]]


class Scene:
    def __init__(
        self,
        network: Network,
        rng: np.random.Generator,
        host: str,
        begin: float,
        seconds: float,
        size: float | None,
    ) -> None:
        if size is not None and not 0 < size < math.inf:
            raise RarepathError(f"the size of an attack must be above 0, not {size}")
        self.network, self.rng, self.host = network, rng, host
        self.begin, self.end = begin, begin + seconds
        self.size = size or math.inf
        self.attacker = self.new_site()

    def apart(self, **changes: object) -> Self:
        """A scene with random numbers of its own, for a stage that overlaps another."""
        other = copy(self)
        vars(other).update(changes, rng=self.rng.spawn(1)[0])
        return other

    def stage(self, name: str, inbound: bool = False) -> Stage:
        return Stage(name, float(self.begin), float(self.end), (self.host,), inbound)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def between(self, low: float, high: float) -> float:
        """A number that is uniform on a logarithmic scale."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def beats(self, gap: float, jitter: float | None) -> Iterator[Times]:
        """Times `gap` seconds apart, until there are `size` of them or the scene ends.

        Each gap varies by the share `jitter`. With None, the times are a Poisson process.
        """
        now, left = self.begin, self.size
        while now < self.end and left > 0:
            if jitter is None:
                gaps = self.rng.exponential(gap, PIECE)
            else:
                gaps = gap * self.rng.uniform(1 - jitter, 1 + jitter, PIECE)
            times = (now + (np.cumsum(gaps) - gaps))[: math.ceil(min(left, PIECE))]
            yield times[times < self.end]
            now, left = now + gaps.sum(), left - PIECE

    def scattered(self, count: int, seconds: float) -> Times:
        """So many times at random, from the beginning for `seconds` or until the scene ends."""
        offsets = np.sort(self.rng.uniform(0, min(seconds, self.end - self.begin), count))
        return np.asarray(self.begin + offsets - offsets[0])

    def strangers(self, count: int) -> tuple[str, ...]:
        """Outside addresses, from a range that is reserved for benchmarks."""
        return tuple(table().gather(strangers(self.rng, count)))

    def new_domain(self) -> str:
        words = self.pick(QUALITIES), self.pick(THINGS), self.pick(QUALITIES), self.pick(THINGS)
        return "{}{}-{}{}.".format(*words) + self.pick(("com", "net", "org", "info"))

    def new_site(self, addresses: int = 1) -> Site:
        """A server of the attacker's."""
        site = Site(self.strangers(addresses))
        if self.network.logs_names and (self.network.proxy or self.rng.random() < NAMED_SHARE):
            domain = self.new_domain()
            return Site(site.addresses, domain, f"{self.pick(('www', 'cdn', 'api'))}.{domain}")
        return site

    def colleagues(self) -> list[str]:
        """The other workstations, in random order."""
        others = [host for host in self.network.workstations if host != self.host]
        return [others[place] for place in self.rng.permutation(len(others))]

    def connect(self, profile: Profile, times: Times, targets: ArrayLike) -> pl.DataFrame:
        """Connections from the host to one inside address, or to one for each time."""
        if not self.network.sees_inside:
            raise NoPlaceError("the logs show no traffic inside the network")
        return self._rows(profile, times, self.host, targets)

    def visit(self, profile: Profile, times: Times, sources: ArrayLike) -> pl.DataFrame:
        """Connections from outside to the host."""
        self._need_outside()
        return self._rows(profile, times, sources, self.host).with_columns(src_local=False)

    def call(self, profile: Profile, times: Times, site: Site | None = None) -> pl.DataFrame:
        """Connections from the host to a site, by default the attacker's, with their lookups."""
        self._need_outside()
        site, proxy = site or self.attacker, self.network.proxy
        turn = np.arange(len(times)) % len(site.addresses)
        rows = self._rows(profile, times, self.host, np.array(site.addresses)[turn])
        rows = rows.with_columns(dst_local=False)
        if not site.server_name:
            return rows
        by_proxy = proxy is not None and profile.port in WEB_PORTS
        rows = rows.with_columns(
            domain=pl.lit(site.domain),
            server_name=pl.lit(site.server_name),
            proxied=by_proxy,
            unconfirmed=False,
        )
        if proxy and by_proxy:
            port = pl.lit(proxy[1], pl.Int32)
            return rows.with_columns(dst_ip=pl.lit(proxy[0]), dst_port=port, dst_local=True)
        if not self.network.resolver:
            return rows
        expired = times[np.unique(times // DNS_TTL, return_index=True)[1]]
        names, answer = [site.server_name] * len(expired), ",".join(site.addresses)
        asked = self.ask(expired - LOOKUP_SECONDS, names, site.domain, answer)
        return pl.concat([asked, rows], how="diagonal")

    def ask(
        self,
        times: Times,
        names: Sequence[str],
        domains: Sequence[str] | str | None,
        answers: Sequence[str | None] | str,
        resolver: str | None = None,
    ) -> pl.DataFrame:
        """DNS lookups, each with its datagrams. A name with no answer does not exist.

        They go to the network's own resolver, unless an outside one is given.
        """
        if resolver:
            self._need_outside()
        inside = self.network.resolver_is_inside and not resolver
        if not (resolver := resolver or self.network.resolver):
            raise NoPlaceError("the logs show no DNS traffic")
        rows = self._rows(PROFILES["dns"]._replace(outcomes=FLAWLESS), times, self.host, resolver)
        rows = rows.with_columns(
            dst_local=inside,
            query=_column(names, len(times)),
            query_domain=_column(domains, len(times)),
            answers=_column(answers, len(times)),
        )
        question = pl.col("query").str.len_bytes().cast(pl.Int64) + DNS_OVERHEAD
        reply = question + DNS_OVERHEAD + pl.col("answers").str.len_bytes().fill_null(40)
        datagrams = rows.with_columns(src_bytes=question, dst_bytes=reply, lookup=False)
        lookups = rows.drop("^.*_(bytes|packets)$", "duration", "conn_state").with_columns(
            lookup=True, nxdomain=pl.col("answers").is_null(), end="ts"
        )
        datagrams = datagrams.drop("query", "query_domain", "answers")
        parts = [datagrams, lookups] if self.network.logs_lookups else [datagrams]
        return pl.concat(parts, how="diagonal")

    def _need_outside(self) -> None:
        if not self.network.sees_outside:
            raise NoPlaceError("the logs show no traffic with the outside")

    def _rows(
        self, profile: Profile, times: Times, sources: ArrayLike, targets: ArrayLike
    ) -> pl.DataFrame:
        return as_frame(unaddressed(profile, self.rng, times), [profile]).with_columns(
            pl.col("service").cast(pl.String),
            src_ip=_column(sources, len(times)),
            dst_ip=_column(targets, len(times)),
        )


def _column(texts: object, count: int) -> pl.Series:
    """A column of one text for all rows, or of one for each."""
    return pl.Series(np.broadcast_to(np.array(texts, object), count).tolist(), dtype=pl.String)
