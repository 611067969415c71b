"""Whether today's rules cover an alert that was raised before they were added."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.shown import Listed, Shown, devices, directions, host_addresses
from pipeline.records.addresses import is_address
from pipeline.records.schema import INBOUND

Flow = dict[str, Any]

ALERTS_AT_ONCE = 200  # compared with the rules in one batch, which bounds the memory

_PEER_FIELDS = ("dst_ip", "domain", "query_domain")
_NAMES = ("server_name", "query", "query_domain")
_HOST_TEXTS = ("host", "host_address", "host_name", "host_mac")
_SCHEMA: dict[str, Any] = dict.fromkeys(("kind", "src_zone", "dst_zone"), pl.String) | {
    "alert": pl.Int64,
    "ts": pl.Float64,
    "direction": pl.List(pl.String),
    "hosts": pl.List(pl.Struct(dict.fromkeys(_HOST_TEXTS, pl.String))),
    "peers": pl.List(pl.Struct(dict.fromkeys(("peer", "peer_address", *_NAMES), pl.String))),
    "ports": pl.List(pl.Struct({"proto": pl.String, "dst_port": pl.Int64})),
}


def covering_rules(allow_list: AllowList, alerts: Sequence[Alert]) -> list[list[str]]:
    """For each alert, the ids of the rules that together allow all of it, or else an empty list.

    Where an alert lists only some of its peers, ports or hosts, a rule must allow any of them.
    """
    if not allow_list.rules:
        return [[] for _ in alerts]
    batches = (alerts[at : at + ALERTS_AT_ONCE] for at in range(0, len(alerts), ALERTS_AT_ONCE))
    return [ids for batch in batches for ids in _covering(allow_list, batch)]


def _covering(allow_list: AllowList, alerts: Sequence[Alert]) -> list[list[str]]:
    flows, index = _flows(alerts), allow_list.rule_index
    found, places = index.matches(flows), flows["alert"].to_numpy()
    allowed = np.isin(np.arange(len(flows)), found.rows) & ~allow_list.confirmed(flows)
    ids: list[set[str]] = [set() for _ in alerts]
    for place, rule in zip(places[found.rows], index.ids[found.ids].tolist(), strict=True):
        ids[place].add(rule)
    uncovered = set(places[~allowed].tolist())
    return [[] if place in uncovered else sorted(each) for place, each in enumerate(ids)]


def _flows(alerts: Sequence[Alert]) -> pl.DataFrame:
    """One flow for each host, peer and port that an alert may hold. What it omits is null."""
    rows = []
    for place, alert in enumerate(alerts):
        with suppress(AttributeError, LookupError, TypeError, ValueError):  # not rarepath's own
            rows += [activity | {"alert": place} for activity in _activities(alert)]
    flows = pl.DataFrame(rows, _SCHEMA)
    for name in ("hosts", "peers", "ports", "direction"):
        flows = flows.filter(pl.col(name).list.len() > 0).explode(name)
    return flows.unnest("hosts", "peers", "ports").with_columns(
        src_ip=pl.when(INBOUND).then("peer_address").otherwise("host_address"),
        dst_ip=pl.when(INBOUND).then("host_address").otherwise("peer_address"),
        entity=pl.col("host") + pl.when(INBOUND).then(pl.lit(" in")).otherwise(pl.lit(" out")),
        lookup=(pl.col("query") != "").fill_null(False),
    )


def _activities(alert: Alert) -> Iterator[Flow]:
    zones = alert["rarepath"].get("zones", {})
    common = {
        "ts": datetime.fromisoformat(alert["@timestamp"]).timestamp(),
        "src_zone": zones.get("source"),
        "dst_zone": zones.get("destination"),
        "direction": list(directions(alert)),
        "hosts": list(_hosts(alert)),
    }
    for shown in Shown.of(alert):
        peers, ports = _peers(alert, shown.peers), map(_port, _or_unknown(shown.ports))
        yield common | {"kind": shown.kind, "peers": list(peers), "ports": list(ports)}


def _port(port: str | None) -> Flow:
    protocol, _, number = (port or "").partition("/")
    return {"proto": protocol or None, "dst_port": int(number) if number else None}


def _hosts(alert: Alert) -> Iterator[Flow]:
    known, addresses, host = devices(alert), host_addresses(alert), alert["host"]
    if not known.complete:
        yield {}
    if len(known.values) > 1:
        yield from ({"host": address, "host_address": address} for address in addresses)
    elif alert["rarepath"].get("crowd", {}).get("common") != "source":
        device = {"host": known.values[0], "host_name": host.get("name")}
        macs = host.get("mac") or [None]
        yield from (
            device | {"host_address": a, "host_mac": m} for a, m in product(addresses, macs)
        )


def _peers(alert: Alert, peers: Listed) -> Iterator[Flow]:
    """The samples tell a name's addresses, and an address's names."""
    samples = alert["rarepath"]["samples"]
    for peer in _or_unknown(peers):
        theirs = [each for each in samples if peer and peer in map(each.get, _PEER_FIELDS)]
        for each in theirs:
            address = each["src_ip" if each["direction"] == "inbound" else "dst_ip"]
            yield {"peer": peer, "peer_address": address} | {n: each.get(n) for n in _NAMES}
        if not theirs:
            field = "peer_address" if is_address(peer or "") else "server_name"
            yield {"peer": peer, field: peer}


def _or_unknown(listed: Listed) -> tuple[str | None, ...]:
    return listed.values if listed.complete and listed.values else (*listed.values, None)
