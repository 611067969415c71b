"""Joining sightings to flows. Each thing remembered belongs to one host, so it can be sharded."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import inf
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import ArrayLike

from pipeline.identity.domains import queried_domain
from pipeline.identity.names.recent import Recent
from pipeline.identity.names.servers import DAY, SKEW, Server, Servers
from pipeline.records.connections import oriented
from pipeline.records.networks import PRIVATE_NETWORKS, Networks
from pipeline.records.schema import (
    CLAIM,
    LEASE,
    LOOKUP,
    NAME_COLUMNS,
    ONE_WAY,
    REQUEST,
    SIGHTING_SCHEMA,
    completed,
)

LEASES = 4  # that are kept for one address

_SIGHTED = ("sighting", "ts", "src_ip", "dst_ip", "dst_port", "id", "server_name", "answers")
_SERVER = ("server_name", "domain", "proxied", "unconfirmed")


class Names:
    """What the logs have said of names, in bounded memory. Where batches are cut changes nothing.

    `share` is the part of all clients that it serves. With `journal`, it can tell its `changes`.
    """

    def __init__(
        self, home_net: Sequence[str] = (), *, share: float = 1.0, journal: bool = False
    ) -> None:
        self.home_net = home_net
        self._tables: dict[str, Recent] = {}

        def table(name: str, most: int, seconds: float) -> Recent:
            self._tables[name] = Recent(int(most * share), seconds, journal)
            return self._tables[name]

        self._servers = Servers(table)
        self._leases = table("leases", 30_000, 7 * DAY)  # by address
        self._logs = table("logs", 20_000, inf)  # by their first sighting: how many were read

    def newly_read(self, log: str, count: int) -> int:
        """Note that a log has been read up to `count` sightings, and return how many are new."""
        _, before = self._logs.get(log, 0) or (0, 0)
        self._logs.put(log, 0, max(before, count))
        return max(count - before, 0)

    def forget_logs(self) -> None:
        """Let the next run read all logs of names from their start."""
        self._logs.entries.clear()

    def is_empty(self) -> bool:
        return not any(table.entries for table in self._tables.values())

    def join(
        self, flows: pl.DataFrame, sightings: pl.DataFrame | None = None, before: ArrayLike = 0
    ) -> pl.DataFrame:
        """The flows with their names. Each sighting is taken in just `before` the flow at that
        place, which must not fall. A flow keeps the names that it came with.

        Each lookup becomes a row of its own, with the columns of its sighting.
        """
        if sightings is None or sightings.is_empty():
            if self.is_empty():
                return flows
            sightings = SIGHTING_SCHEMA.to_frame()
        places = np.broadcast_to(before, len(sightings))
        due = np.bincount(places.astype(np.int64), minlength=len(flows) + 1).tolist()
        waiting = enumerate(sightings.select(_SIGHTED).iter_rows())
        servers, hosts = [], []
        for count, (time, client, server, port, id, inside, last, host) in zip(
            due, self._ends(flows).iter_rows(), strict=False
        ):
            if count:
                self._take(islice(waiting, count))
            named = None
            if host == client:
                named = self._servers.of(time, client, server, port, id, inside, last)
            servers.append(named)
            hosts.append(self._lessee(time, host))
        self._take(waiting)
        flows = self._filled(flows, servers, hosts)
        if not len(rows := (sightings["sighting"] == LOOKUP).arg_true().to_numpy()):
            return flows
        added = self._lookup_rows(sightings[rows])
        order = np.argsort(np.append(places[rows], np.arange(len(flows))), kind="stable")
        added = added.select(name for name in added.columns if name in flows)
        return pl.concat([flows.clear(), added, flows], how="diagonal")[order]

    def dump(self) -> bytes:
        return self._packed(lambda table: list(table.entries.items()))

    def changes(self) -> bytes:
        """What has changed since the last call; empty if nothing has."""
        return self._packed(Recent.changes)

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or the changes that followed one."""
        for name, changes in orjson.loads(packed or b"{}").items():
            if name in self._tables:
                self._tables[name].apply(changes)

    def _packed(self, part: Callable[[Recent], list[Any]]) -> bytes:
        parts = {name: rows for name, table in self._tables.items() if (rows := part(table))}
        return orjson.dumps(parts) if parts else b""

    def _take(self, sightings: Iterable[tuple[int, Any]]) -> None:
        for _, (kind, time, client, server, port, id, name, answers) in sightings:
            if kind == LOOKUP:
                if answers:
                    self._servers.answer(time, client, name, answers)
            elif kind == CLAIM:
                self._servers.claim(time, client, server, port, id, name)
            elif kind == REQUEST:
                self._servers.request(time, client, server, port, id, name)
            elif kind == LEASE:
                self._lease(time, client, id, name)

    def _lease(self, time: float, address: str, mac: str | None, name: str | None) -> None:
        """A lease with no name ends the name of another machine, and renews its own."""
        known = self._leases.get(address, time)
        history = known[1] if known else []
        if not history or history[-1][1] != mac or name not in (None, history[-1][2]):
            history = sorted([*history, [time, mac, name]], key=itemgetter(0))[-LEASES:]
        self._leases.put(address, time, history)

    def host_name(self, address: str) -> str | None:
        """By the latest lease of this address."""
        known = self._leases.entries.get(address)
        return self._lessee(known[0], address) if known else None

    def _lessee(self, time: float, address: str) -> str | None:
        if known := self._leases.get(address, time):
            for began, _, name in reversed(known[1]):
                if began <= time + SKEW:
                    return name and str(name)
        return None

    def _ends(self, flows: pl.DataFrame) -> pl.DataFrame:
        """A reply must get the names of its request."""
        if "direction" in flows:  # it has been turned round already
            inside = pl.col("direction").is_in(["internal", "multicast"])
            inbound = pl.col("direction") == "inbound"
        else:
            flows = oriented(flows)
            inside = self._at_home(flows, "dst")
            inbound = inside & ~self._at_home(flows, "src")
        one_way = ONE_WAY | pl.col("turned")
        return flows.select(
            "ts",
            "src_ip",
            "dst_ip",
            "dst_port",
            "id",
            inside=inside,
            last=~(pl.col("open") | one_way),
            host=pl.when(inbound).then("dst_ip").otherwise("src_ip"),
        )

    def _at_home(self, flows: pl.DataFrame, end: str) -> pl.Expr:
        home = Networks(self.home_net or PRIVATE_NETWORKS)
        listed = pl.lit(pl.Series(home.contains(flows[f"{end}_ip"])))
        return listed if self.home_net else listed | pl.col(f"{end}_local").fill_null(False)

    def _filled(
        self,
        flows: pl.DataFrame,
        servers: list[Server | None],
        hosts: list[str | None],
    ) -> pl.DataFrame:
        found = _columns(servers, _SERVER)
        # A proxy that is asked for an inside address is only a hop on the way there.
        requested = found["domain"].zip_with(found["proxied"], pl.Series([None], dtype=pl.String))
        inward = Networks(self.home_net or PRIVATE_NETWORKS).contains(requested)
        found = found.select(pl.when(pl.lit(pl.Series(~inward))).then(pl.all()))
        columns = [
            *found,
            pl.Series("host_name", hosts, pl.String),
        ]
        return flows.with_columns(pl.coalesce(column.name, column) for column in columns)

    def _lookup_rows(self, sightings: pl.DataFrame) -> pl.DataFrame:
        hosts = [self._lessee(*row) for row in sightings.select("ts", "src_ip").iter_rows()]
        return completed(
            sightings.with_columns(
                query="server_name",
                query_domain=pl.Series(
                    map(queried_domain, sightings["server_name"]), dtype=pl.String
                ),
                server_name=pl.lit(None, pl.String),
                host_name=pl.Series(hosts, dtype=pl.String),
                service=pl.lit("dns"),
                lookup=True,
            )
        )


def _columns(rows: Sequence[tuple[Any, ...] | None], names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(name, [row and row[index] for row in rows], NAME_COLUMNS[name])
        for index, name in enumerate(names)
    )
