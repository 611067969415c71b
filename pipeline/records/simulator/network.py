"""What an intruder would learn of a network: its hosts, its servers, and what is ordinary in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import polars as pl
from polars import col

from pipeline.errors import RarepathError
from pipeline.records.connections import FAILED
from pipeline.records.ports import DNS_PORT, TO_SERVICE
from pipeline.records.schema import ONE_WAY, without_lookups
from pipeline.records.simulator.addresses import Server, table, text
from pipeline.records.simulator.benign import SERVERS
from pipeline.records.simulator.connections import PROFILES
from pipeline.records.simulator.office import Office

MIN_WORKSTATION_CONNECTIONS = 20  # An address that opens fewer is not worth breaking into.
MANY_CLIENTS = 10  # A host is a server if it has this many clients, or half of all clients.
MAX_QUIET_PEERS = 5  # A server is quiet if it calls no more outside peers than this.
MOSTLY = 0.9
OPTIONAL = ("service", "conn_state", "src_local", "dst_local")  # Not every sensor writes these.
WEB_PORTS = (80, 443)
IDENTITY = ("src_device", "host_name", "host_mac")


class NoPlaceError(RarepathError):
    """The network lacks what an attack needs, such as a server. The message says what."""


@dataclass(frozen=True)
class Site:
    """A peer outside. It has names only where the sensor would have logged them."""

    addresses: tuple[str, ...]
    domain: str | None = None
    server_name: str | None = None


@dataclass(frozen=True, eq=False)
class Network:
    """The cast for attacks. Every address is IPv4."""

    workstations: tuple[str, ...]
    servers: tuple[str, ...]  # those with the most clients first
    services: Mapping[int, str]  # the most used inside server of each port
    quiet_servers: tuple[str, ...]
    appliances: tuple[str, ...]  # servers that are hardly anybody's client, such as printers
    resolver: str | None
    resolver_is_inside: bool
    popular_site: Site | None  # the web site that the most hosts use
    web_bytes: tuple[float, float]  # the medians that a web connection sends and receives
    sees_inside: bool = True
    sees_outside: bool = True
    proxy: tuple[str, int] | None = None  # if most of the web is reached through one
    # How its sensor writes.
    sensor: str = "zeek"
    one_way: bool = False
    logs_lookups: bool = True
    logs_names: bool = False
    blank_columns: tuple[str, ...] = ()
    # From `ts` on, the address `src_ip` had these IDENTITY columns.
    leases: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def of(cls, records: pl.DataFrame) -> Self:
        """Learn it from records that went through `identify`."""
        flows = without_lookups(records).filter(~col("src_ip").str.contains(":", literal=True))
        opened = flows.filter(col("direction").is_in(["internal", "outbound"]), ~FAILED)
        inside, outside = (opened.filter(direction=way) for way in ("internal", "outbound"))
        web = outside.filter(col("dst_port").is_in(WEB_PORTS) | col("proxied"))
        proxied = web.filter("proxied")

        clients = opened.filter(pl.len().over("src_ip") >= MIN_WORKSTATION_CONNECTIONS, proto="tcp")
        enough = min(MANY_CLIENTS, max(clients["src_ip"].n_unique() / 2, 2))
        shared = _served(inside, enough)
        servers = [address for (address,) in _most_used(shared, "dst_ip")]
        public = _served(flows.filter(~FAILED, direction="inbound"), MANY_CLIENTS)["dst_ip"]
        candidates = set(clients["src_ip"]) - set(servers)
        workstations = sorted(candidates - set(public) or candidates)
        if not workstations:
            raise RarepathError(
                f"no IPv4 host of the home network opens {MIN_WORKSTATION_CONNECTIONS} connections "
                "in these logs; give more logs, or name your networks with --home-net"
            )

        outside_peers, inside_peers = (
            dict(part.group_by("src_ip").agg(col("peer").n_unique()).iter_rows())
            for part in (outside, inside.filter(proto="tcp"))
        )
        resolvers = _most_used(opened.filter(dst_port=DNS_PORT), "dst_ip", "direction")
        resolver, way = resolvers[0] if resolvers else (None, None)
        sites = _most_used(web.filter(col("dst_port") != 80), "dst_ip", "domain", "server_name")
        proxies = _most_used(proxied, "dst_ip", "dst_port")
        sent, received = web.select(pl.median("src_bytes", "dst_bytes")).row(0)
        own = records.filter(col("direction").is_in(["internal", "outbound"])).sort("ts")
        identity = pl.struct(IDENTITY)
        return cls(
            workstations=tuple(workstations),
            servers=tuple(servers),
            services=dict(reversed(_most_used(shared, "dst_port", "dst_ip"))),
            quiet_servers=tuple(s for s in servers if outside_peers.get(s, 0) <= MAX_QUIET_PEERS),
            appliances=tuple(s for s in reversed(servers) if inside_peers.get(s, 0) <= 1),
            resolver=resolver,
            resolver_is_inside=way == "internal",
            popular_site=Site((sites[0][0],), *sites[0][1:]) if sites else None,
            web_bytes=(sent or PROFILES["tls"].sent[1], received or PROFILES["tls"].received[1]),
            sees_inside=not inside.is_empty(),
            sees_outside=len(outside) >= MIN_WORKSTATION_CONNECTIONS,
            proxy=proxies[0] if len(proxied) > len(web) / 2 else None,
            sensor=flows["sensor"][0],
            one_way=flows.select((ONE_WAY | col("turned")).mean()).item() > MOSTLY,
            logs_lookups=records["lookup"].any(),
            logs_names=outside["domain"].is_not_null().any(),
            blank_columns=tuple(name for name in OPTIONAL if flows[name].is_null().all()),
            leases=own.filter(identity.ne_missing(identity.shift()).over("src_ip")).select(
                "ts", "src_ip", *IDENTITY
            ),
        )

    def server(self, port: int) -> str:
        """The inside server of a port, or else the main server."""
        if server := self.services.get(port) or next(iter(self.servers), None):
            return server
        raise NoPlaceError("the logs show no server inside the network")


@lru_cache(maxsize=4)
def network_of(office: Office) -> Network:
    """The simulated office, as it is built."""
    peers = ((profile.port, profile.peer) for profile in PROFILES.values())
    services = {port: text(peer) for port, peer in peers if peer is not None and peer in SERVERS}
    return Network(
        workstations=tuple(table().gather(office.workstations)),
        servers=tuple(map(text, SERVERS)),
        services=services,
        quiet_servers=tuple(map(text, (Server.FILE, Server.INTRANET, Server.DIRECTORY))),
        appliances=(text(Server.PRINT),),
        resolver=text(Server.DNS),
        resolver_is_inside=True,
        popular_site=Site((text(Server.VENDOR),)),
        web_bytes=(1700, 17_000),
    )


def _served(flows: pl.DataFrame, clients: float) -> pl.DataFrame:
    """The flows to the services of hosts that have at least so many clients."""
    return flows.filter(TO_SERVICE).filter(col("src_ip").n_unique().over("dst_ip") >= clients)


def _most_used(flows: pl.DataFrame, *columns: str) -> list[tuple[Any, ...]]:
    """The values of these columns, in falling order of their clients and then their rows."""
    counts = flows.group_by(columns).agg(clients=col("src_ip").n_unique(), rows=pl.len())
    return counts.sort("clients", "rows", *columns, descending=True).select(columns).rows()
