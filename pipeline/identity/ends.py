"""The ends of a batch's flows: which is the client, which are inside, and which device each is."""

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np
import polars as pl

from pipeline.arrays import Floats, Integers
from pipeline.compiled import compiled
from pipeline.identity.devices import ADDRESS, GLANCE_SECONDS, MAC, OUTSIDE, Devices, Tenure
from pipeline.records.connections import oriented
from pipeline.records.networks import home_networks
from pipeline.records.schema import LEASE

_UNICAST_MAC = "^[0-9a-f][02468ace](:[0-9a-f]{2}){5}$"
_NOBODY = Tenure(-inf)
_TENURES = {"since": pl.Float64, "id": pl.String, "mac": pl.String, "name": pl.String}


def sided(flows: pl.DataFrame, home_net: Sequence[str]) -> pl.DataFrame:
    """The flows with the client as their source, and with `turned`, `inside` and `inbound`.

    `inside` is said of the server.
    """
    if "direction" in flows:  # they have been turned round already
        return flows.with_columns(
            inside=pl.col("direction").is_in(["internal", "multicast"]),
            inbound=pl.col("direction") == "inbound",
        )
    flows = oriented(flows)
    client, server = (_at_home(flows, end, home_net) for end in ("src", "dst"))
    return flows.with_columns(inside=server, inbound=server & ~client)


def merged_places(before: Integers, flows: int) -> tuple[Integers, Integers]:
    """The places of flows and of sightings in one sequence, given the flow that follows each."""
    numbers = np.arange(flows)
    return numbers + np.searchsorted(before, numbers, "right"), before + np.arange(len(before))


def with_devices(
    devices: Devices,
    flows: pl.DataFrame,
    sightings: pl.DataFrame,
    before: Integers,
    home_net: Sequence[str],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Learn from leases and MACs, and set `src_device`, `dst_device`, `host_mac` and `host_name`.

    Each row is judged by what was known at its place. The MACs of the flows are used up.
    """
    flow_places, sighting_places = merged_places(before, len(flows))
    events = _leases(sightings, sighting_places)
    if any(name in flows and flows[name].count() for name in ("src_mac", "dst_mac")):
        glances = [*_glances(devices, flows, flow_places, home_net)]
        events = pl.concat([events, *glances], how="diagonal").sort("place", maintain_order=True)
        flows = flows.with_columns(
            pl.lit(None, pl.String).alias(f"{e}_mac") for e in ("src", "dst")
        )
    if events.is_empty() and devices.entries.is_empty():
        return flows, sightings
    ends = [rows[name] for rows in (flows, sightings) for name in ("src_ip", "dst_ip")]
    addresses = pl.concat(ends).unique().drop_nulls()
    held = _Holdings(devices, addresses, events)
    inbound = sided(flows, home_net).select(pl.col("inbound") ^ pl.col("turned")).to_series()
    return (
        held.filled(flows, flow_places, inbound),
        held.filled(sightings, sighting_places, pl.repeat(False, len(sightings), eager=True)),
    )


class _Holdings:
    """The tenures of a batch's addresses: as they were, and anew after each event's change."""

    def __init__(self, devices: Devices, addresses: pl.Series, events: pl.DataFrame) -> None:
        macs = events["mac"].unique().to_list()
        listed: list[str] = addresses.to_list()
        devices.entries.prefetch([*(ADDRESS + each for each in listed), *(MAC + m for m in macs)])
        versions = {
            address: [(-1, tenures)] for address in listed if (tenures := devices.tenures(address))
        }
        for place, time, address, mac, name, is_lease in events.iter_rows():
            if is_lease:
                devices.lease(time, address, mac, name)
            else:
                devices.glance(time, address, mac)
            while devices.revised:
                revised = devices.revised.pop()
                versions.setdefault(revised, []).append((place, devices.tenures(revised)))
        # An address's rows are read from the last, and each version begins with nobody.
        tenures, places, ends = [_NOBODY], [-1], {}
        for address, own in versions.items():
            for place, version in own if own[0][0] < 0 else [(-1, []), *own]:
                tenures += (_NOBODY, *version)
                places += [place] * (1 + len(version))
            ends[address] = len(tenures) - 1
        self._tenures = pl.DataFrame(
            dict(zip(_TENURES, zip(*tenures, strict=True), strict=True)), _TENURES
        )
        self._places = np.array(places)
        self._addresses = pl.Series(ends.keys(), dtype=pl.String)
        self._ends = pl.Series(ends.values(), dtype=pl.Int64)

    def filled(self, rows: pl.DataFrame, places: Integers, to_host: pl.Series) -> pl.DataFrame:
        """`to_host` says where the host is the destination. A row keeps what it came with."""
        if rows.is_empty() or self._addresses.is_empty():
            return rows
        since, times = (c.to_numpy(writable=True) for c in (self._tenures["since"], rows["ts"]))
        found = {}
        for end in ("src", "dst"):
            last = rows[f"{end}_ip"].replace_strict(self._addresses, self._ends, default=0)
            found[end] = _in_force(self._places, since, last.to_numpy(writable=True), places, times)
        host = self._tenures[np.where(to_host.to_numpy(), found["dst"], found["src"])]
        columns = {f"{end}_device": self._tenures["id"].gather(found[end]) for end in found}
        columns |= {"host_mac": host["mac"], "host_name": host["name"]}
        if "host_mac" not in rows:
            return rows.with_columns(**columns)
        return rows.with_columns(
            pl.coalesce(name, pl.when(pl.col("host_mac").is_null()).then(column))
            for name, column in columns.items()
        )


@compiled
def _in_force(
    learned: Integers, since: Floats, last: Integers, places: Integers, times: Floats
) -> Integers:
    """For each row, the last tenure up to `last` that was both known and begun by then."""
    found = last.copy()
    for row in range(len(found)):
        while learned[found[row]] > places[row] or since[found[row]] > times[row]:
            found[row] -= 1
    return found


def _leases(sightings: pl.DataFrame, places: Integers) -> pl.DataFrame:
    is_lease = (sightings["sighting"] == LEASE) & sightings["id"].is_not_null()
    columns = {"time": "ts", "address": "src_ip", "mac": "id", "name": "server_name"}
    leases = {"place": pl.Series(places), **{new: sightings[old] for new, old in columns.items()}}
    return pl.DataFrame(leases | {"is_lease": is_lease}).filter(is_lease)


def _glances(
    devices: Devices, flows: pl.DataFrame, places: Integers, home_net: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """For each end, the first flow with each address and MAC in each period of a glance."""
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
                pl.struct("address", "mac", pl.col("time") // GLANCE_SECONDS).is_first_distinct()
            )
            .filter(pl.col("mac").str.contains(_UNICAST_MAC), pl.col("mac") != "00:00:00:00:00:00")
        )
        macs = seen["mac"].unique().to_list()
        devices.entries.prefetch(MAC + each for each in macs)
        yield seen.filter(~pl.col("mac").is_in([*filter(devices.is_router, macs)]))


def _at_home(flows: pl.DataFrame, end: str, home_net: Sequence[str]) -> pl.Series:
    listed = pl.Series(home_networks(tuple(home_net)).contains(flows[f"{end}_ip"]))
    return listed if home_net else listed | flows[f"{end}_local"].fill_null(False)
