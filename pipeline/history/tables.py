"""The tables of the history, and how flows, findings and alerts become their rows.

Times are whole seconds since the epoch. `first` and `last` are when connections began.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from pipeline.alerts.published import Revision
from pipeline.history.alert_rows import alert_row
from pipeline.records.connections import FAILED
from pipeline.records.kinds import FLOWS
from pipeline.records.schema import FLOW_SCHEMA, HOST_ADDRESS, INBOUND, without_lookups

HOUR, DAY = 3600, 86_400

_OF_FLOWS = (
    "ts", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "conn_state",
    "src_bytes", "dst_bytes", "src_packets", "dst_packets", "open", "half_seen", "server_name",
    "host_name", "host_mac", "lookup", "query", "query_domain", "nxdomain", "answers",
)  # fmt: skip
# What the history reads of identified flows and lookups.
RECORDS = pl.Schema(
    {name: FLOW_SCHEMA[name] for name in _OF_FLOWS}
    | {"turned": pl.Boolean(), **dict.fromkeys(("direction", "host", "peer"), pl.String())}
)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with equal keys are merged: by `totals`, or else the one that is `latest_by` wins."""

    name: str
    schema: pl.Schema
    keys: tuple[str, ...]  # the first two also give the order of a file's rows
    totals: tuple[pl.Expr, ...] = ()
    latest_by: str = "last"

    def merged(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if self.totals:
            return rows.group_by(self.keys).agg(self.totals).select(self.schema.names())
        return rows.sort(self.latest_by, maintain_order=True).unique(self.keys, keep="last")

    def stored(self, rows: pl.DataFrame) -> pl.DataFrame:
        """In a file, times count from the row's `hour` if it has one, which halves their size."""
        if "hour" not in self.schema:
            return rows
        return rows.with_columns((pl.col("first", "last") - pl.col("hour")).cast(pl.Int16))

    def restored(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if "hour" not in self.schema:
            return rows
        return rows.with_columns(pl.col("first", "last") + pl.col("hour"))


def _schema(texts: Iterable[str], numbers: Iterable[str], **others: pl.DataType) -> pl.Schema:
    return pl.Schema(dict.fromkeys(texts, pl.String) | dict.fromkeys(numbers, pl.Int64) | others)


_SPAN = (pl.min("first"), pl.max("last"))
_ENDS = ("client", "server", "port", "client_ip", "server_ip", "server_name", "direction")
_COUNTS = ("connections", "failed", "sent", "received")
# A connection that is still open is logged with running totals, which must not be summed.
_PEAKS = ("longest", "open_sent", "open_received")
_QUESTION = ("client", "domain", "query", "client_ip", "answers")
_DEVICE = ("device", "address", "name", "mac")

CONNECTIONS = Table(
    "connections",
    _schema(_ENDS, ("hour", "first", "last", *_COUNTS, *_PEAKS)),
    (*_ENDS, "hour"),
    (*_SPAN, pl.sum(*_COUNTS), pl.max(*_PEAKS)),
)
LOOKUPS = Table(
    "lookups",
    _schema(_QUESTION, ("hour", "first", "last", "lookups", "nxdomain")),
    (*_QUESTION, "hour"),
    (*_SPAN, pl.sum("lookups", "nxdomain")),
)
DEVICES = Table("devices", _schema(_DEVICE, ("hour", "first", "last")), (*_DEVICE, "hour"), _SPAN)
FINDINGS = Table(
    "findings",
    _schema(
        ("id", "kind", "host", "address", "peer", "port", "direction"),
        ("first", "last", "connections"),
        score=pl.Float64(),
        allowed=pl.Boolean(),
        terms=pl.List(pl.Struct({"name": pl.String, "value": pl.Float64})),
    ),
    ("host", "id", "kind"),
)
ALERTS = Table(
    "alerts",
    _schema(
        ("id", "json"),
        ("first", "last", "version"),
        devices=pl.List(pl.String),
        names=pl.List(pl.String),  # the addresses and domains that it concerns
    ),
    ("id",),
    latest_by="version",
)
# One number for each record, by which a later run knows the records that it brings again.
FINGERPRINTS = Table(
    "fingerprints", pl.Schema({"run": pl.Int64, "minute": pl.Int16, "hash": pl.UInt32}), ()
)

_SECOND = pl.col("ts").floor().cast(pl.Int64)
_REPLY = pl.col("turned") & pl.coalesce("src_bytes", "src_packets").is_null()  # a one-way flow
_BEGINS = ~_REPLY & ~pl.col("open")  # a reply or a running total adds no connection
_SENT, _RECEIVED = (pl.col(name).fill_null(0) for name in ("src_bytes", "dst_bytes"))
_AMOUNTS = {
    "connections": _BEGINS,
    "failed": _BEGINS & FAILED & (pl.col("direction") != "multicast"),
    "sent": _SENT * ~pl.col("open"),
    "received": _RECEIVED * ~pl.col("open"),
    "longest": pl.col("duration").fill_null(0).cast(pl.Int64, strict=False),
    "open_sent": _SENT * pl.col("open"),
    "open_received": _RECEIVED * pl.col("open"),
}
_SHARED = ("host", "peer", "src_ip", "dst_ip", "direction", "host_name", "host_mac", "hour")
_RENAMED = {
    "client": pl.when(INBOUND).then("peer").otherwise("host"),
    "client_ip": pl.col("src_ip"),
    "device": pl.col("host"),
    "address": HOST_ADDRESS,
    "name": pl.col("host_name"),
    "mac": pl.col("host_mac"),
}


def traffic_rows(records: pl.DataFrame) -> dict[Table, pl.DataFrame]:
    """Sum up identified flows and lookups for each hour. A few rows may still share their keys."""
    rows = records.with_columns(hour=_SECOND // HOUR * HOUR, first=_SECOND, last=_SECOND)
    flows = _summed(
        without_lookups(rows).with_columns(**_AMOUNTS),
        ("proto", "dst_port", "server_name"),
        CONNECTIONS.totals,
    ).with_columns(
        server=pl.when(INBOUND).then("host").otherwise("peer"),
        server_ip="dst_ip",
        port=FLOWS.port_name,
    )
    lookups = _summed(
        rows.filter("lookup").with_columns(lookups=1, domain="query_domain"),
        ("query", "domain", "answers"),
        LOOKUPS.totals,
    )
    # A probe from outside that nothing answered does not show that a device has the address.
    present = (flows.filter(~INBOUND | (pl.col("failed") < pl.col("connections"))), lookups)
    devices = pl.concat(
        each.lazy().filter(pl.col("direction") != "external").select(DEVICES.schema.names())
        for each in present
    )
    summed = {CONNECTIONS: flows, LOOKUPS: lookups, DEVICES: DEVICES.merged(devices).collect()}
    return {table: each[table.schema.names()].cast(table.schema) for table, each in summed.items()}


def _summed(rows: pl.DataFrame, keys: tuple[str, ...], totals: Iterable[pl.Expr]) -> pl.DataFrame:
    """Grouping by one 64-bit hash takes half as long as grouping by all the texts."""
    alike = rows[[*_SHARED, *keys]]
    groups = rows.with_columns(hash=alike.hash_rows()).lazy().with_row_index("row").group_by("hash")
    summed = groups.agg(pl.min("row"), *totals).collect(engine="streaming")
    return alike[summed["row"]].hstack(summed).with_columns(**_RENAMED)


def finding_rows(findings: pl.DataFrame) -> pl.DataFrame:
    return findings.select(FINDINGS.schema.names()).cast(FINDINGS.schema)


def alert_rows(revisions: Iterable[Revision]) -> pl.DataFrame:
    return pl.DataFrame(list(filter(None, map(alert_row, revisions))), ALERTS.schema)
