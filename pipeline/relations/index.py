"""What the relations imply about hosts, servers and ports, and about the network as a whole.

Only *established* relations count as witnesses of what is usual: those that were in the training
logs or are over a day old, and that were never flagged. So the victims of an outbreak do not make
their server look popular, however many they are.
"""

import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.columns import without
from pipeline.durations import DAY
from pipeline.keys import mix
from pipeline.lookup import Lookup
from pipeline.records.ports import HOUSEKEEPING
from pipeline.records.schema import INBOUND
from pipeline.relations.keyed import KeyedRows
from pipeline.relations.schema import IDENTITY, LEVELS, LOOKUPS

ESTABLISHED_AFTER = DAY  # seconds
SEVERAL_HOSTS = 3  # What this many hosts use counts as shared.
# A network's usual level is the one that this share of its relations reach, and this many more.
# The count keeps a few timers or uploads from setting the level of a very small network.
USUAL_SHARE, USUAL_MARGIN = 0.05, 20

Columns = dict[str, NDArray[Any]]

_FACTS = {
    "known_since": pl.when("trained").then(-math.inf).otherwise("first"),
    "never_flagged": pl.col("flagged").is_null(),
    "inbound": INBOUND,
    "inside": pl.col("direction") == "internal",
    "outward": pl.col("direction").is_in(["outbound", "external"]),
    "lookups": pl.col("proto").eq_missing(LOOKUPS),
    "housekeeping": pl.col("proto").eq_missing("udp")
    & pl.col("port").is_in(HOUSEKEEPING).fill_null(False),
}


class Index:
    """Facts by key: of `relations`, `pairs` of a client and a server, `servers`, `services`,
    `hosts`, the `ports` that are used inside or outward, and each host's `own_ports`."""

    def __init__(self, table: KeyedRows, now: float) -> None:
        columns = without(table.rows.with_columns(**_FACTS), *IDENTITY, "direction", "flagged")
        row = {column.name: column.to_numpy() for column in columns}
        # When the logs began, whatever a few wrong times say.
        self.began = float(np.quantile(row["first"], 0.01)) if len(table.rows) else 0.0
        since, trained = row["known_since"], row["trained"]
        established = row["never_flagged"] & (since <= now - ESTABLISHED_AFTER)
        # Hosts that try the same dead address do not make it a popular one.
        used = established & (row["answered"] | trained)

        self.relations = relations = Lookup(table.relation_keys())
        self.pairs = pairs = Lookup(mix(table.client, table.server))
        self.servers = servers = Lookup(table.server)
        self.services = services = Lookup(table.service_keys())
        self.hosts = hosts = Lookup(table.client)
        sided_port = mix(table.port, row["inside"])
        self.ports = ports = Lookup(sided_port)
        self.own_ports = own_ports = Lookup(mix(table.client, sided_port))

        relations.holding(known_since=since, used=used, works=established & row["answered"])
        trained_rows = np.flatnonzero(trained)
        pairs.holding(
            known_since=pairs.lowest(since),
            used=pairs.any(used),
            **{name: pairs.highest(row[name], trained_rows) for name in LEVELS},
        )
        clients = services.count(used)
        shared = (clients >= SEVERAL_HOSTS).take(services.places)
        witnesses = np.flatnonzero(used & shared)
        services.holding(
            known_since=services.lowest(np.where(row["answered"], since, np.inf)),
            clients=clients,
            **{name: services.highest(row[name], witnesses, SEVERAL_HOSTS) for name in LEVELS},
        )
        probed = np.flatnonzero(trained & row["inbound"])
        servers.holding(
            known_since=servers.lowest(since),
            first=servers.lowest(row["first"]),
            before_names=servers.any(row["before_names"]),
            clients=servers.count(pairs.one_of_each(used)),
            inside_clients=servers.count(pairs.one_of_each(used & row["inside"])),
            # A public address is probed all day, which is flagged in its training logs too.
            **{n: servers.highest(row[n], probed) for n in ("fan_out", "pace")},
        )
        own = ~row["inbound"] & ~row["named"]
        own_ports.holding(known_since=own_ports.lowest(since), peers=own_ports.count(own & used))
        ports.holding(
            known_since=ports.lowest(np.where(own, since, np.inf)),
            hosts=ports.count(own_ports.one_of_each(own & established)),
        )
        self._describe_hosts(row, own & established, shared)
        # The hosts that use the commonest outward port: all that could use any other.
        self.outward_hosts = int(ports["hosts"][ports.places[row["outward"]]].max(initial=0))

        ordinary = own & established & ~row["housekeeping"]
        outside, inside = (np.flatnonzero(ordinary & s) for s in (~row["inside"], row["inside"]))
        self.usual = {n: (_usual(row[n], outside), _usual(row[n], inside)) for n in LEVELS}
        for lookup in (relations, pairs, servers, services, hosts, ports, own_ports):
            lookup.forget_rows()

    def _describe_hosts(self, row: Columns, own: Flags, shared: Flags) -> None:
        hosts, pairs = self.hosts, self.pairs
        calls = own & ~row["lookups"]

        def peers(marked: Flags) -> Integers:
            return hosts.count(pairs.one_of_each(marked))

        def level(name: str, side: Flags) -> NDArray[Any]:
            """A host's level with its second highest peer, so that one theft does not hide more."""
            highest = pairs.highest(row[name], np.flatnonzero(own & side)).take(pairs.places)
            return hosts.highest(highest, np.flatnonzero(pairs.one_of_each(own & side)), 2)

        # Only what recurred in training is a level of failure, or each scan would excuse the next.
        recurring = row["trained"] & (row["connections"] > 1)
        hosts.holding(
            connections=hosts.total(row["connections"] * calls),
            outside_peers=peers(calls & row["outward"] & ~row["housekeeping"]),
            inside_peers=peers(calls & row["inside"] & ~row["housekeeping"]),
            rare_inside_peers=peers(calls & row["inside"] & ~shared),
            uploaded=level("uploaded", row["outward"]),
            transferred=level("transferred", row["inside"]),
            unresolved=level("unresolved", recurring & row["outward"]),
            fan_out=level("fan_out", recurring & row["outward"]),
            fan_out_inside=level("fan_out", recurring & row["inside"]),
        )


def _usual(levels: NDArray[Any], rows: Integers) -> float:
    rank = int(USUAL_SHARE * len(rows)) + USUAL_MARGIN
    levels = levels.take(rows)
    levels = levels.compress(levels > 0)  # most are 0, and ties slow a partition down
    return float(np.partition(levels, -rank)[-rank]) if rank <= len(levels) else 0.0
