"""The ends of a batch's flows: which is the client, which are inside, and which device each is."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import inf
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.identity.devices import ADDRESS, MAC, OUTSIDE, SAMPLING_SECONDS, Devices, Tenure
from pipeline.lookup import distinct_texts
from pipeline.records.connections import oriented
from pipeline.records.networks import home_networks
from pipeline.records.schema import INBOUND, LEASE, MACS

MAX_HELD = 300_000  # With more addresses and tenures than this, `Holdings` starts empty again.

_UNICAST_MAC = "^[0-9a-f][02468ace](:[0-9a-f]{2}){5}$"
_NOBODY = Tenure(-inf)
# The place from which a version holds, the last row of the version before it, and a tenure.
_TENURES: dict[str, type[pl.DataType]] = {
    "learned": pl.Int64,
    "earlier": pl.Int64,
    "since": pl.Float64,
}
_TENURES |= dict.fromkeys(("id", "mac", "name"), pl.String)
_Event = tuple[Any, ...]  # its place, time, address and MAC, and for a lease also a name


def sided(flows: pl.DataFrame, home_net: Sequence[str]) -> pl.DataFrame:
    """The flows with the client as their source, and with `turned`, `inside` and `inbound`.

    `inside` says that the server is in the home networks, and `inbound` that only it is.
    """
    if "direction" in flows:  # they have been turned round already
        return flows.with_columns(
            inside=pl.col("direction").is_in(["internal", "multicast"]),
            inbound=INBOUND,
        )
    flows = oriented(flows)
    client, server = (_at_home(flows, end, home_net) for end in ("src", "dst"))
    return flows.with_columns(inside=server, inbound=server & ~client)


def merged_places(before: Integers, flows: int) -> tuple[Integers, Integers]:
    """The places of flows and of sightings in one sequence, given the flow that follows each."""
    numbers = np.arange(flows)
    return numbers + np.searchsorted(before, numbers, "right"), before + np.arange(len(before))


class Holdings:
    """Who has each address, as columns from which a whole batch can take its devices.

    Each address that batches have shown has its tenures here, and has them again after each
    change. They are read from the last, and each such version begins with nobody.
    """

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self._start()

    def _start(self) -> None:
        self._last: dict[str, int] = {}  # each address's last row
        self._rows = pl.DataFrame([(-1, 0, *_NOBODY)], _TENURES, orient="row")
        self._added: list[tuple[Any, ...]] = []  # rows that have yet to join those
        self._places = 0  # of all earlier batches

    def join(
        self,
        flows: pl.DataFrame,
        sightings: pl.DataFrame,
        before: Integers,
        home_net: Sequence[str],
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Learn from leases and MACs, and set each row's devices, `host_mac` and `host_name`.

        Each row is judged by what was known at its place. The MACs of the flows are used up.
        """
        if len(self._last) + len(self._rows) > MAX_HELD:
            self._start()
        flow_places, sighting_places = (p + self._places for p in merged_places(before, len(flows)))
        self._places += len(flows) + len(sightings)
        events = _leases(sightings, sighting_places)
        if any(name in flows and flows[name].count() for name in MACS):
            macs_seen = _macs_in_flows(self.devices, flows, flow_places, home_net)
            events = sorted(chain(events, *macs_seen), key=itemgetter(0))
            flows = _with(flows, {name: flows[name].clear(len(flows)) for name in MACS})
        if not events and self.devices.entries.is_empty():
            return flows, sightings
        ends = [rows[name] for rows in (flows, sightings) for name in ("src_ip", "dst_ip")]
        listed, places = distinct_texts(pl.concat(ends))
        addresses = [address or "" for address in listed]
        self._learn(addresses, events)
        if len(self._rows) == 1:
            return flows, sightings
        last = np.fromiter(map(self._last.__getitem__, addresses), np.int64).take(places)
        to_host = sided(flows, home_net)["inbound", "turned"].to_numpy().sum(axis=1) == 1
        return (
            self._filled(flows, last[: 2 * len(flows)], flow_places, to_host),
            self._filled(sightings, last[2 * len(flows) :], sighting_places, False),
        )

    def _learn(self, addresses: list[str], events: list[_Event]) -> None:
        devices, new = self.devices, [each for each in addresses if each not in self._last]
        devices.entries.prefetch(chain((ADDRESS + a for a in new), (MAC + e[3] for e in events)))
        self._add(new, -1)
        self._add_revised(-1)
        for place, time, address, mac, *name in events:
            if name:
                devices.lease(time, address, mac, *name)
            else:
                devices.note_flow(time, address, mac)
            self._add_revised(place)
        if self._added:
            added, self._added = pl.DataFrame(self._added, _TENURES, orient="row"), []
            self._rows = pl.concat([self._rows, added], rechunk=True)

    def _add_revised(self, place: int) -> None:
        self._add([address for address in self.devices.revised if address in self._last], place)
        self.devices.revised.clear()

    def _add(self, addresses: list[str], place: int) -> None:
        """Add a version of their tenures. Before `place`, the one that they had still holds."""
        for address in addresses:
            tenures = self.devices.tenures(address)
            if place < 0 and not tenures:
                self._last[address] = 0
                continue
            earlier = self._last.get(address, 0)
            self._added += ((place, earlier, *tenure) for tenure in (_NOBODY, *tenures))
            self._last[address] = len(self._rows) + len(self._added) - 1

    def _filled(
        self, rows: pl.DataFrame, last: Integers, places: Integers, to_host: Flags | bool
    ) -> pl.DataFrame:
        """`to_host` says where the host is the destination. A row that has a device keeps it."""
        if rows.is_empty():
            return rows
        learned, since, earlier = (
            self._rows[name].to_numpy(writable=True) for name in ("learned", "since", "earlier")
        )
        times = np.tile(rows["ts"].to_numpy(), 2)
        found = _in_force(learned, since, earlier, last.copy(), np.tile(places, 2), times)
        source, destination = np.split(found, 2)
        host = np.where(to_host, destination, source)
        columns = {
            "src_device": self._rows["id"][source],
            "dst_device": self._rows["id"][destination],
            "host_mac": self._rows["mac"][host],
            "host_name": self._rows["name"][host],
        }
        if not any(name in rows and rows[name].count() for name in columns):
            return _with(rows, columns)
        return rows.with_columns(
            pl.coalesce(name, pl.when(pl.col("host_mac").is_null()).then(column))
            for name, column in columns.items()
        )


@compiled
def _in_force(
    learned: Integers,
    since: Floats,
    earlier: Integers,
    found: Integers,
    places: Integers,
    times: Floats,
) -> Integers:
    """Move back from each last row in `found`, to the tenure that was known and had begun."""
    for row in range(len(found)):
        while learned[found[row]] > places[row]:
            found[row] = earlier[found[row]]
        while since[found[row]] > times[row]:
            found[row] -= 1
    return found


def _with(rows: pl.DataFrame, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Add or replace columns as `with_columns` does, but without the fixed cost of a query."""
    rows = rows.clone()
    for name, column in columns.items():
        if name in rows:
            rows.replace_column(rows.get_column_index(name), column.alias(name))
        else:
            rows.insert_column(rows.width, column.alias(name))
    return rows


def _leases(sightings: pl.DataFrame, places: Integers) -> list[_Event]:
    if not len(sightings) or not (is_lease := sightings["sighting"] == LEASE).any():
        return []
    leases = sightings["ts", "src_ip", "id", "server_name"].insert_column(0, pl.Series(places))
    return leases.filter(is_lease).drop_nulls("id").rows()


def _macs_in_flows(
    devices: Devices, flows: pl.DataFrame, places: Integers, home_net: Sequence[str]
) -> Iterator[list[_Event]]:
    """For each end, the first flow with each address and MAC in each SAMPLING_SECONDS."""
    home = {end: _at_home(flows, end, home_net) for end in ("src", "dst")}
    for end, other in (("src", "dst"), ("dst", "src")):
        address, mac = pl.col(f"{end}_ip"), pl.col(f"{end}_mac")
        has_spoken = (
            pl.col("dst_packets") > 0 if end == "dst" else ~address.is_in(["0.0.0.0", "::"])
        )
        seen = (
            flows.select(
                place=pl.Series(places),
                time="ts",
                address=pl.when(home[end]).then(address).when(home[other]).then(pl.lit(OUTSIDE)),
                mac=pl.when(has_spoken).then(
                    mac.str.to_lowercase().str.replace_all("-", ":", literal=True)
                ),
            )
            .drop_nulls()
            .filter(
                pl.struct("address", "mac", pl.col("time") // SAMPLING_SECONDS).is_first_distinct()
            )
            .filter(pl.col("mac").str.contains(_UNICAST_MAC), pl.col("mac") != "00:00:00:00:00:00")
        )
        macs = seen["mac"].unique().to_list()
        devices.entries.prefetch(MAC + each for each in macs)
        yield seen.filter(~pl.col("mac").is_in([*filter(devices.is_router, macs)])).rows()


def _at_home(flows: pl.DataFrame, end: str, home_net: Sequence[str]) -> pl.Series:
    listed = pl.Series(home_networks(tuple(home_net)).contains(flows[f"{end}_ip"]))
    return listed if home_net else listed | flows[f"{end}_local"].fill_null(False)
