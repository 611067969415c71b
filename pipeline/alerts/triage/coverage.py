"""Whether today's rules cover an alert that was raised before they were added."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.shown import Listed, Shown, devices, directions, host_addresses
from pipeline.records.addresses import is_address

Flow = dict[str, Any]

_PEER_FIELDS = ("dst_ip", "domain", "query_domain")
_NAMES = ("server_name", "query", "query_domain")
_TEXTS = (
    "kind", "entity", "direction", "proto", "src_ip", "dst_ip", "src_zone", "dst_zone",
    "host", "host_name", "host_mac", "peer", "server_name", "query", "query_domain",
)  # fmt: skip
_SCHEMA = dict.fromkeys(_TEXTS, pl.String) | {
    "alert": pl.Int64,
    "lookup": pl.Boolean,
    "ts": pl.Float64,
    "dst_port": pl.Int64,
}


def covering_rules(allow_list: AllowList, alerts: Sequence[Alert]) -> list[list[str]]:
    """For each alert, the ids of the rules that together allow all of it, or else an empty list.

    Where an alert lists only some of its peers, ports or hosts, a rule must allow any of them.
    """
    if not allow_list.rules:
        return [[] for _ in alerts]
    rows = [flow | {"alert": place} for place, each in enumerate(alerts) for flow in _flows(each)]
    flows, index = pl.DataFrame(rows, _SCHEMA), allow_list.rule_index
    found, places = index.matches(flows), flows["alert"].to_numpy()
    allowed = np.isin(np.arange(len(flows)), found.rows) & ~allow_list.confirmed(flows)
    ids: list[set[str]] = [set() for _ in alerts]
    for place, rule in zip(places[found.rows], index.ids[found.ids].tolist(), strict=True):
        ids[place].add(rule)
    uncovered = set(places[~allowed].tolist())
    return [[] if place in uncovered else sorted(each) for place, each in enumerate(ids)]


def _flows(alert: Alert) -> list[Flow]:
    """One flow for each host, peer and port that the alert may hold. What it omits is null."""
    try:
        last, hosts = datetime.fromisoformat(alert["@timestamp"]).timestamp(), list(_hosts(alert))
        zones = alert["rarepath"].get("zones", {})
        common = {"ts": last, "src_zone": zones.get("source"), "dst_zone": zones.get("destination")}
        return [
            common | {"kind": shown.kind} | _flow(*parts)
            for shown in Shown.of(alert)
            for parts in product(
                hosts, _peers(alert, shown.peers), _or_unknown(shown.ports), directions(alert)
            )
        ]
    except (AttributeError, LookupError, TypeError, ValueError):  # rarepath did not write it so
        return []


def _flow(host: Flow, peer: Flow, port: str | None, direction: str) -> Flow:
    protocol, _, number = (port or "").partition("/")
    inbound = direction == "inbound"
    own_end, peer_end = ("dst_ip", "src_ip") if inbound else ("src_ip", "dst_ip")
    return {
        **host,
        **peer,
        own_end: host.get("host_address"),
        peer_end: peer.get("peer_address"),
        "entity": host.get("host") and f"{host['host']} {'in' if inbound else 'out'}",
        "direction": direction,
        "lookup": bool(peer.get("query")),
        "proto": protocol or None,
        "dst_port": int(number) if number else None,
    }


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
