"""Names as versions 0.1.0 and 0.2.0 stored them: JSON, with a list of entries for each table."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from pipeline.identity.devices import Devices
from pipeline.records.schema import CLAIM, LOOKUP, REQUEST, SIGHTING_SCHEMA

Tables = dict[str, list[Any]]
_COLUMNS = ("sighting", "ts", "src_ip", "dst_ip", "dst_port", "id", "server_name", "answers")


def stored_sightings(tables: Tables) -> pl.DataFrame:
    """Sightings that say again what the tables had kept of servers."""
    schema = {name: SIGHTING_SCHEMA[name] for name in _COLUMNS}
    return pl.DataFrame([*_sightings(tables)], schema, orient="row").sort("ts", maintain_order=True)


def adopt_leases(tables: Tables, devices: Devices) -> None:
    for (address,), (_, history) in _entries(tables, "leases"):
        for time, mac, name in history:
            if mac:
                devices.adopt(time, address, mac, name)


def stored_logs(tables: Tables) -> dict[str, int]:
    return {log: entry[1] for log, entry in tables.get("logs", ()) if entry}


def _sightings(tables: Tables) -> Iterator[tuple[Any, ...]]:
    for (client, address), (renewed, *history) in _entries(tables, "answered"):
        for time, name, _ in (*history, (renewed, *history[-1][1:])):
            yield LOOKUP, time, client, None, None, None, name, address
    latest_proxy: dict[str, str] = {}
    for (client,), (_, proxies) in _entries(tables, "proxies"):
        for proxy, time in proxies.items():
            latest_proxy[client] = proxy
            yield REQUEST, time, client, proxy, None, None, None, None
    for (client, server, port), (time, name, *_) in _entries(tables, "claimed"):
        yield CLAIM, time, client, server, int(port) if port.isdigit() else None, None, name, None
    for (client, *id), (time, name, _, proxied) in _entries(tables, "connections"):
        kind, asked = (REQUEST, latest_proxy.get(client)) if proxied else (CLAIM, None)
        yield kind, time, client, asked, None, " ".join(id), name, None


def _entries(tables: Tables, name: str) -> Iterator[tuple[list[str], Any]]:
    """The parts of each key, and its entry. A journal also lists removals, which have none."""
    return ((key.split(" "), entry) for key, entry in tables.get(name, ()) if entry)
