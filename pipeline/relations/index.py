"""What the relations imply about hosts and services, and how familiar each record is by that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.columns import without
from pipeline.keys import Keys, mix
from pipeline.records.ports import HOUSEKEEPING
from pipeline.relations.keyed import KeyedRows
from pipeline.relations.lookup import Lookup
from pipeline.relations.schema import IDENTITY, LEVELS

NEW_FOR = 86_400.0  # seconds after its first use, for a relation that is not in the baseline
ACTIVE = 20  # connections that make a host one of the network's clients
# A crowd is this share of the active hosts, within these bounds. Only a crowd vouches for others.
CROWD_SHARE, SMALLEST_CROWD, LARGEST_CROWD = 0.1, 3, 10


_FACTS = {
    "known_from": pl.when("trained")
    .then(-math.inf)
    .when(pl.col("suspect") | ~pl.col("answered"))
    .then(math.inf)
    .otherwise(pl.col("first") + NEW_FOR),
    # Hosts that scan the same dead address do not make it a popular one.
    "used": pl.col("answered") | pl.col("trained"),
    "ours": (pl.col("direction") != "inbound") & ~pl.col("named"),
    "inside": pl.col("direction") == "internal",
    "housekeeping": pl.col("proto").eq_missing("udp")
    & pl.col("port").is_in(HOUSEKEEPING).fill_null(False),
}


def active_hosts(rows: pl.DataFrame, clients: Lookup) -> int:
    made = rows.select(pl.col("connections") * (_FACTS["ours"] & pl.col("answered")))
    return int(np.sum(clients.total(made.to_series().to_numpy()) >= ACTIVE))


class Index:
    """`relations`, `pairs` of a client and a server, `servers`, `services` and `hosts`."""

    def __init__(self, table: KeyedRows) -> None:
        client, server = table.client, table.server
        columns = without(table.rows.with_columns(**_FACTS), *IDENTITY, "direction")
        row = {column.name: column.to_numpy() for column in columns}
        used, trained, first = row["used"], row["trained"], row["first"]
        relations, pairs = Lookup(table.relation_keys()), Lookup(mix(client, server))
        servers, services, hosts = Lookup(server), Lookup(table.service_keys()), Lookup(client)

        share = math.ceil(CROWD_SHARE * active_hosts(table.rows, hosts))
        self.crowd = min(max(share, SMALLEST_CROWD), LARGEST_CROWD)

        own = ("known_from", "used", "trained", "excused", *LEVELS)
        self.relations = relations.holding(**{name: row[name] for name in own})
        self.pairs = pairs.holding(known_from=pairs.lowest(row["known_from"]), used=pairs.any(used))
        clients = services.count(used)
        shared = used & (clients[services.places] >= self.crowd)  # no other row's levels count
        self.services = services.holding(
            first=services.lowest(first),
            trained=services.any(trained),
            **{name: services.highest(row[name], shared, self.crowd) for name in LEVELS},
            trained_pace=services.highest(row["pace"], shared & trained, self.crowd),
            clients=clients,
            inside_clients=services.count(row["inside"] & row["answered"]),
        )
        self.servers = servers.holding(
            first=servers.lowest(first),
            users=servers.highest(clients[services.places], used),
            before_names=servers.any(row["before_names"]),
            clients=servers.count(pairs.one_of_each(used)),
        )
        self.hosts = self._roles(hosts, row)
        for lookup in (relations, pairs, servers, services, hosts):
            lookup.forget_rows()

    def _roles(self, hosts: Lookup, row: dict[str, NDArray[Any]]) -> Lookup:
        calm, trained = row["ours"] & ~row["suspect"], row["trained"]
        inside, outside = calm & row["inside"], calm & ~row["inside"]
        rare = self.services.count(calm)[self.services.places] < self.crowd

        def peers(marked: Flags) -> Integers:
            return hosts.count(self.pairs.one_of_each(marked))

        return hosts.holding(
            connections=hosts.total(row["connections"] * calm),
            in_baseline=hosts.count(calm & trained),
            hours=hosts.bits(row["hours"] * calm),
            fan_out=hosts.highest(row["fan_out"], calm & trained),
            outside_peers=peers(outside & ~row["housekeeping"]),
            passing_peers=peers(outside & ~row["housekeeping"] & (row["connections"] <= 1)),
            dead_outside_peers=peers(outside & ~row["answered"] & trained),
            rare_inside_peers=peers(inside & rare),
            # The second highest, so that one upload in the baseline does not hide the next.
            usual_upload=hosts.highest(row["uploaded"], outside & rare & trained, 2),
        )


@dataclass(frozen=True)
class Familiarity:
    """What the memory knows about each record of a batch. Facts are looked up when first used."""

    index: Index
    ready: bool  # false while the baseline is still being gathered, when everything looks new
    client: Keys
    server: Keys
    port: Keys
    clock: Floats

    @cached_property
    def new(self) -> Flags:
        """This client has not been known to use this server on this port."""
        return self._is_new(self.index.relations, self._relation)

    @cached_property
    def new_pair(self) -> Flags:
        """Nor on any other port."""
        return self._is_new(self.index.pairs, self._pair)

    @cached_property
    def other_clients(self) -> Integers:
        """Of the server, on any port."""
        return _others(self.index.servers, self._server, self.index.pairs["used"][self._pair])

    @cached_property
    def other_service_clients(self) -> Integers:
        """Of the server on this port."""
        return _others(
            self.index.services, self._service, self.index.relations["used"][self._relation]
        )

    @cached_property
    def server_first_seen(self) -> Floats:
        """NaN for one that the memory lacks."""
        return np.where(self._server < 0, np.nan, self.index.servers["first"][self._server])

    def service_is_younger(self, seconds: float) -> Flags:
        """No host used this server on this port in the baseline, or longer ago than this."""
        services, places = self.index.services, self._service
        recent = ~services["trained"][places] & (services["first"][places] > self.clock - seconds)
        young: Flags = (places < 0) | recent
        return young

    @cached_property
    def excused(self) -> Floats:
        """The score up to which a habit excuses the relation."""
        excused: Floats = self.index.relations["excused"][self._relation]
        return excused

    def allowance(self, level: str, of_crowd: str | None = None) -> Floats:
        """What the relation showed in the baseline, or a crowd of the service's clients at all.

        `of_crowd` names another column of `Index.services` to take for the crowd.
        """
        relations, services = self.index.relations, self.index.services
        own = relations[level][self._relation] * relations["trained"][self._relation]
        own *= self.ready  # or an attack that begins in the baseline would vouch for itself
        shared = services["clients"][self._service] >= self.index.crowd
        allowed: Floats = np.maximum(own, services[of_crowd or level][self._service] * shared)
        return allowed

    def of_client(self, fact: str) -> NDArray[Any]:
        """A column of `Index.hosts`."""
        return self.index.hosts[fact][self._client_role]

    @cached_property
    def client_serves(self) -> Integers:
        """How many hosts use the client as their server."""
        servers = self.index.servers
        clients: Integers = servers["clients"][servers.find(self.client)]
        return clients

    @cached_property
    def server_is_shared(self) -> Flags:
        """A crowd uses one of its services."""
        shared: Flags = self.index.servers["users"][self._server] >= self.index.crowd
        return shared

    @cached_property
    def server_is_active(self) -> Flags:
        """The server is itself one of the network's clients."""
        hosts = self.index.hosts
        active: Flags = hosts["connections"][hosts.find(self.server)] >= ACTIVE
        return active

    @cached_property
    def _relation(self) -> Integers:
        return self.index.relations.find(mix(self.client, self.server, self.port))

    @cached_property
    def _pair(self) -> Integers:
        return self.index.pairs.find(mix(self.client, self.server))

    @cached_property
    def _server(self) -> Integers:
        return self.index.servers.find(self.server)

    @cached_property
    def _service(self) -> Integers:
        return self.index.services.find(mix(self.server, self.port))

    @cached_property
    def _client_role(self) -> Integers:
        return self.index.hosts.find(self.client)

    def _is_new(self, lookup: Lookup, places: Integers) -> Flags:
        new: Flags = (places < 0) | (self.clock < lookup["known_from"][places])
        return new


def _others(lookup: Lookup, places: Integers, own: Flags) -> Integers:
    others: Integers = lookup["clients"][places].astype(np.int64) - own
    return others
