"""What the relations imply about hosts and services, and how familiar each record is by that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.ports import HOUSEKEEPING
from pipeline.relations.schema import LEVELS

NEW_FOR = 86_400.0  # seconds after its first use, for a relation that is not in the baseline
ACTIVE = 20  # connections that make a host one of the network's clients
# A crowd is this share of the active hosts, within these bounds. Only a crowd vouches for others.
CROWD_SHARE, SMALLEST_CROWD, LARGEST_CROWD = 0.1, 3, 10


class Lookup:
    """Columns by key. A key that is absent has 0 in every column."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows.sort("key")
        self._keys = self.rows["key"].to_numpy()
        self._columns: dict[str, NDArray[Any]] = {}

    def find(self, keys: Keys) -> Integers:
        """Each key's place, or -1."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys.take(places, mode="clip") == keys, places, -1)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            values = self.rows[name].fill_null(strategy="zero").to_numpy()
            self._columns[name] = np.append(values, np.zeros(1, values.dtype))
        return self._columns[name]


def port_keys(protocols: pl.Series, ports: pl.Series) -> Keys:
    return mix(text_keys(protocols), ports.fill_null(-1).to_numpy())


class Index:
    def __init__(self, table: pl.DataFrame) -> None:
        client, server = text_keys(table["client"]), text_keys(table["server"])
        port = port_keys(table["proto"], table["port"])
        never = pl.col("suspect") | ~pl.col("answered")
        known_from = pl.when("trained").then(-math.inf).when(never).then(math.inf)
        table = table.drop("client", "server").with_columns(
            client=client,
            server=server,
            pair=mix(client, server),
            service=mix(server, port),
            key=mix(client, server, port),
            known_from=known_from.otherwise(pl.col("first") + NEW_FOR),
            # Hosts that scan the same dead address do not make it a popular one.
            used=pl.col("answered") | pl.col("trained"),
        )
        ours = table.filter(pl.col("direction") != "inbound", ~pl.col("named"))
        busy = ours.filter("answered").group_by("client").agg(pl.col("connections").sum())
        self.active_hosts = int((busy["connections"] >= ACTIVE).sum())
        share = math.ceil(CROWD_SHARE * self.active_hosts)
        self.crowd = min(max(share, SMALLEST_CROWD), LARGEST_CROWD)

        self.relations = Lookup(
            table.select("key", "known_from", "used", "trained", "excused", *LEVELS)
        )
        self.pairs = Lookup(
            table.group_by(key="pair").agg(pl.col("known_from").min(), pl.col("used").any())
        )
        self.servers = Lookup(
            table.with_columns(users=pl.col("used").sum().over("service"))
            .group_by(key="server")
            .agg(
                pl.col("first").min(),
                pl.col("users").max(),
                pl.col("before_names").any(),
                clients=pl.col("client").filter("used").n_unique(),
            )
        )
        self.services = Lookup(
            table.group_by(key="service").agg(
                pl.col("first").min(),
                pl.col("trained").any(),
                *((pl.col(name) * pl.col("used")).top_k(self.crowd).min() for name in LEVELS),
                trained_pace=(pl.col("pace") * pl.col("trained")).top_k(self.crowd).min(),
                clients=pl.col("used").sum(),
                inside_clients=((pl.col("direction") == "internal") & pl.col("answered")).sum(),
            )
        )
        self.hosts = Lookup(self._roles(ours.filter(~pl.col("suspect"))))

    def _roles(self, ours: pl.DataFrame) -> pl.DataFrame:
        rare = pl.len().over("service") < self.crowd
        outside, server = pl.col("direction") != "internal", pl.col("server")
        housekeeping = (pl.col("proto") == "udp") & pl.col("port").is_in(HOUSEKEEPING)
        return (
            ours.with_columns(rare=rare)
            .group_by(key="client")
            .agg(
                pl.col("connections").sum(),
                pl.col("hours").bitwise_or(),
                pl.col("fan_out").filter("trained").max(),
                outside_peers=server.filter(outside & ~housekeeping).n_unique(),
                dead_outside_peers=server.filter(
                    outside & ~pl.col("answered") & pl.col("trained")
                ).n_unique(),
                rare_inside_peers=server.filter(~outside & pl.col("rare")).n_unique(),
                # The second highest, so that one upload in the baseline does not hide the next.
                usual_upload=pl.col("uploaded")
                .filter(outside & pl.col("rare") & pl.col("trained"))
                .sort(descending=True)
                .slice(1, 1)
                .first(),
            )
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
