"""What the history knows of a host inside, or of a peer, as plain data."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import orjson
import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.history.matching import ADDRESS
from pipeline.history.reader import TOTALS, Snapshot
from pipeline.history.roles import describe_role, served_ports
from pipeline.history.search import BY_ADDRESS, BY_NAME, Found, search
from pipeline.history.tables import CONNECTIONS, DAY, LOOKUPS, Table
from pipeline.history.terms import ALL_TIME, Period, Terms, name_of

NEW_FOR = DAY  # a peer is new if the host first met it this shortly before the period's end

_HOURLY = pl.sum("connections", "failed", "sent", "received")


@dataclass(frozen=True)
class HostPage:
    """Times are seconds since the epoch. `sent` and `received` are always the host's own."""

    id: str
    name: str | None
    mac: str | None
    role: str  # a phrase
    addresses: pl.DataFrame  # address, first, last
    timeline: pl.DataFrame  # hour, connections, failed, sent, received
    serves: pl.DataFrame  # port, clients, from_outside
    # peer, port, direction, peer_ip (the latest), peer_name, connections, failed, sent, received,
    # first, last, hours (with traffic), new, alerted, and for `as_client` other_clients.
    # The busiest come first.
    as_client: pl.DataFrame
    as_server: pl.DataFrame
    lookups: pl.DataFrame  # domain, names, lookups, nxdomain, first, last
    findings: pl.DataFrame  # as tables.FINDINGS, the strongest first
    alerts: list[Alert]


@dataclass(frozen=True)
class PeerPage:
    peer: str
    found: Found  # who talked to it or looked it up, and the alerts
    timeline: pl.DataFrame  # hour, connections, failed, sent (by clients), received
    findings: pl.DataFrame


def host_page(history: Snapshot, host: str, period: Period = ALL_TIME) -> HostPage | None:
    """`host` is a device's id, or else whatever `device_called` takes."""
    return host_pages(history, [host], period).get(host)


def host_pages(
    history: Snapshot, hosts: Iterable[str], period: Period = ALL_TIME
) -> dict[str, HostPage]:
    """Several pages at the cost of one. Hosts of which nothing is known are left out."""
    devices = history.devices(period)
    holders = _holders(devices) | {id: id for id in devices["device"]}
    ids = {host: holders.get(host) or holders.get(name_of(host), name_of(host)) for host in hosts}
    wanted = list(set(ids.values()))
    rows = _own_rows(history, wanted).collect()
    end = min(period.until or float("inf"), history.span.until or 0)
    since = max(end - NEW_FOR, (history.span.since or 0) + NEW_FOR)  # on the first day, all is new
    rows = rows.with_columns(new=pl.min("first").over("host", "peer") >= since)
    rows = rows.filter(period.holds(pl.col("last") + pl.col("longest")))
    relations = (
        rows.group_by("host", "serving", "peer", "port", "direction")
        .agg(
            pl.col("peer_ip").sort_by("last").last(),
            *TOTALS,
            pl.any("new"),
            hours=pl.n_unique("hour"),
        )
        .join(
            _clients(history, rows.filter(~pl.col("serving"))["peer"], period), "peer", how="left"
        )
        .join(_names(devices), "peer", how="left")
        .sort("connections", "sent", "peer", "port", descending=[True, True, False, False])
    )
    timeline = rows.group_by("host", "hour").agg(_HOURLY).sort("hour")
    lookups, alerts = _lookups(history, wanted, period), history.alert_rows(period)
    findings = history.findings(pl.col("host").is_in(wanted), period)

    relations_of, timeline_of = _by(relations, "host"), _by(timeline, "host")
    lookups_of = _by(lookups, "client")

    def page(id: str) -> HostPage | None:
        own, related = devices.filter(device=id), relations_of[id]
        own_alerts = list(map(orjson.loads, _alerts_of(id, own, alerts)["json"]))
        if own.is_empty() and related.is_empty() and not own_alerts:
            return None
        related = related.with_columns(alerted=is_alerted(own_alerts))
        as_server, as_client = related.filter("serving"), related.filter(serving=False)
        serves = served_ports(as_server)
        name, mac = own.select(pl.col("name", "mac").drop_nulls().last()).row(0)
        return HostPage(
            id,
            name,
            mac,
            describe_role(as_client, serves),
            own.group_by("address").agg(pl.min("first"), pl.max("last")).sort("last", "address"),
            timeline_of[id],
            serves,
            as_client.drop("serving"),
            as_server.drop("serving", "other_clients"),
            lookups_of[id],
            findings.filter(host=id),
            own_alerts,
        )

    return {host: known for host, id in ids.items() if (known := page(id))}


def peer_page(history: Snapshot, peer: str, period: Period = ALL_TIME) -> PeerPage:
    """`peer` is an address or a domain."""
    name = name_of(peer)
    if "/" not in name:  # a network is not spelled out in the rows that it covers
        history = history.narrowed(_mentioning(name))
    found = search(history, Terms((name,)), period, devices=False)
    ends = [
        pl.col(column).is_in(matched[column].implode())
        for (column,), matched in found.connections.group_by("matched")
    ]
    rows = history.rows(CONNECTIONS, period).filter(pl.any_horizontal(False, *ends))
    timeline = rows.group_by("hour").agg(_HOURLY).sort("hour").collect()
    return PeerPage(name, found, timeline, history.findings(pl.col("peer") == name, period))


def device_called(history: Snapshot, text: str, period: Period = ALL_TIME) -> str | None:
    """The id of the device that last had this address, name, MAC address or id."""
    return _holders(history.devices(period)).get(name_of(text))


def is_alerted(alerts: list[Alert]) -> pl.Expr:
    """Whether one of these alerts names a row's `peer` and `port`.

    A scan has more peers than its alert names, and the usual ones among them stay usual.
    """
    named = [
        f"{peer} {port}"
        for alert in alerts
        for activity in alert["rarepath"]["activities"]
        if activity.get("distinct_peers", 0) <= len(activity["peers"])
        for peer in activity["peers"]
        for port in activity.get("ports", ())
    ]
    return pl.concat_str("peer", "port", separator=" ").is_in(named).fill_null(False)


def _mentioning(name: str) -> dict[Table, pl.Expr]:
    """A quick test that passes at least the rows which a search for the name finds."""
    is_address = re.search(ADDRESS, name)
    return {
        table: pl.any_horizontal(pl.col(columns).str.contains(name, literal=True))
        for table, columns in (BY_ADDRESS if is_address else BY_NAME).items()
    }


def _by(rows: pl.DataFrame, column: str) -> defaultdict[str, pl.DataFrame]:
    parts = rows.partition_by(column, as_dict=True, include_key=False)
    return defaultdict(rows.drop(column).clear, {key: part for (key,), part in parts.items()})


def _holders(devices: pl.DataFrame) -> dict[str, str]:
    """The device that was last known by each id, address, name and MAC address."""
    holders: dict[str, str] = {}
    for column in ("name", "mac", "device", "address"):
        pairs = devices.select(pl.col(column).str.to_lowercase().alias("key"), "device")
        holders.update(pairs.drop_nulls().iter_rows())
    return holders


def _own_rows(history: Snapshot, hosts: list[str]) -> pl.LazyFrame:
    """The hosts' rows as clients and as servers, each seen from the host's side."""
    rows, ends = history.rows(CONNECTIONS), ("client", "server", "client_ip", "server_ip")
    as_client = rows.filter(pl.col("client").is_in(hosts)).with_columns(
        host="client", peer="server", peer_ip="server_ip", serving=False
    )
    as_server = rows.filter(pl.col("server").is_in(hosts)).with_columns(
        host="server",
        peer="client",
        peer_ip="client_ip",
        serving=True,
        sent="received",
        received="sent",
        open_sent="open_received",
        open_received="open_sent",
    )
    return pl.concat([as_client, as_server]).drop(*ends, "server_name")


def _clients(history: Snapshot, peers: pl.Series, period: Period) -> pl.DataFrame:
    rows = history.rows(CONNECTIONS, period).filter(
        pl.col("server").is_in(peers.unique().implode())
    )
    others = pl.n_unique("client").cast(pl.Int64) - 1
    return rows.group_by(peer="server").agg(other_clients=others).collect()


def _names(devices: pl.DataFrame) -> pl.DataFrame:
    named = devices.drop_nulls("name").unique("device", keep="last")
    return named.select(peer="device", peer_name="name")


def _lookups(history: Snapshot, hosts: list[str], period: Period) -> pl.DataFrame:
    rows = history.rows(LOOKUPS, period).filter(pl.col("client").is_in(hosts))
    domains = rows.group_by("client", domain=pl.coalesce("domain", "query")).agg(
        pl.n_unique("query").alias("names"),
        pl.sum("lookups", "nxdomain"),
        pl.min("first"),
        pl.max("last"),
    )
    return domains.sort("lookups", "domain", descending=[True, False]).collect()


def _alerts_of(id: str, own: pl.DataFrame, alerts: pl.DataFrame) -> pl.DataFrame:
    """The alerts that name the device, or an address around the time when the device had it."""
    names = pl.col("names").list
    held = (
        names.contains(address) & (pl.col("last") >= first) & (pl.col("first") <= last)
        for address, first, last in own.select("address", "first", "last").iter_rows()
    )
    if own.is_empty():  # it has only served, so the id is its address
        return alerts.filter(names.contains(id))
    return alerts.filter(pl.any_horizontal(pl.col("devices").list.contains(id), *held))
