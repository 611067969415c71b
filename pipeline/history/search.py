"""Who talked to this address, or looked up this name, and since when?"""

from dataclasses import dataclass

import orjson
import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.history.matching import ADDRESS, ValueSet
from pipeline.history.reader import TOTALS, Snapshot
from pipeline.history.tables import CONNECTIONS, LOOKUPS
from pipeline.history.terms import ALL_TIME, Period, Terms

_RELATION = ("client", "client_ip", "server", "server_ip", "server_name", "port", "direction")
# The columns in which each sort of term can stand. A row is said to match by the first of them.
BY_ADDRESS = {CONNECTIONS: ("server_ip", "client_ip"), LOOKUPS: ("client_ip", "answers")}
BY_NAME = {CONNECTIONS: ("server_name", "server"), LOOKUPS: ("query", "domain", "answers")}
_BY_DEVICE = {CONNECTIONS: ("server", "client"), LOOKUPS: ("client",)}


@dataclass(frozen=True)
class Found:
    """In both frames, `term` is what was searched for, and `matched` the column that holds it.

    A null in place of a client, a server, a port or a query stands for many that were summarised.
    """

    # client, client_ip, server, server_ip, server_name, port, direction, connections, failed,
    # sent (by the client), received, first and last; the earliest first
    connections: pl.DataFrame
    # client, client_ip, query, domain, answers (a list), lookups, nxdomain, first and last
    lookups: pl.DataFrame
    names: dict[str, str]  # of devices, by their id
    alerts: list[Alert]


def search(
    history: Snapshot, terms: Terms, period: Period = ALL_TIME, *, devices: bool = True
) -> Found:
    """With `devices`, a term may also be a device's name, MAC address or id."""
    texts = pl.Series(terms.names, dtype=pl.String)
    is_address = texts.str.contains(ADDRESS)
    known = history.devices()
    called = _called(known, texts if devices else texts.clear())
    sets = (
        (ValueSet(texts.filter(is_address)), BY_ADDRESS),
        (ValueSet(texts.filter(~is_address)), BY_NAME),
    )
    found = {}
    for table in (CONNECTIONS, LOOKUPS):
        rows = history.rows(table, period)
        if terms.ports:
            rows = (
                rows.filter(pl.col("port").is_in(terms.ports))
                if table is CONNECTIONS
                else rows.clear()
            )
        covered = [
            (column, _covered(rows, column, values))
            for values, columns in sets
            for column in columns[table]
            if len(values)
        ]
        covered += [(column, called) for column in _BY_DEVICE[table]]
        found[table] = _matching(rows, covered) if terms.names else _on_ports(rows)
    connections = found[CONNECTIONS].group_by("term", "matched", *_RELATION).agg(TOTALS)
    lookups = found[LOOKUPS].group_by("term", "matched", "client", "client_ip", "query", "domain")
    alerts = history.alert_rows(period)
    if terms.names:
        named = pl.concat(values.find(alerts["names"].explode()) for values, _ in sets)
        alerts = alerts.filter(_has_any("names", named) | _has_any("devices", called))
    return Found(
        connections.sort("first", *_RELATION).collect(),
        lookups.agg(
            pl.col("answers").str.split(",").explode().drop_nulls().unique().sort(),
            pl.sum("lookups", "nxdomain"),
            pl.min("first"),
            pl.max("last"),
        )
        .sort("first", "client", "query")
        .collect(),
        dict(known.drop_nulls("name").select("device", "name").iter_rows()),
        [alert for alert in map(orjson.loads, alerts["json"]) if _on_any(alert, terms.ports)],
    )


def _called(devices: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
    """The id of each device that a text names. An id that is an address is searched as one."""
    own_id = pl.when(~pl.col("device").is_in(devices["address"].implode())).then("device")
    labels = (pl.col("name"), pl.col("name").str.extract(r"^([^.]+)\."), pl.col("mac"), own_id)
    pairs = pl.concat(
        devices.select(value="device", entry=each.str.to_lowercase()) for each in labels
    )
    return pairs.filter(pl.col("entry").is_in(texts.implode()))


def _has_any(column: str, found: pl.DataFrame) -> pl.Expr:
    return pl.col(column).list.eval(pl.element().is_in(found["value"].implode())).list.any()


def _covered(rows: pl.LazyFrame, column: str, values: ValueSet) -> pl.DataFrame:
    """The column's distinct values that an entry covers, each with that entry."""
    if values.is_literal and column != "answers":
        return pl.DataFrame({"value": values.entries, "entry": values.entries})
    distinct = rows.select(pl.col(column).unique()).collect()
    if column != "answers":
        return values.find(distinct[column])
    parts = distinct.select("answers", value=pl.col("answers").str.split(",")).explode("value")
    return parts.join(values.find(parts["value"]), "value").select(value="answers", entry="entry")


def _matching(rows: pl.LazyFrame, covered: list[tuple[str, pl.DataFrame]]) -> pl.LazyFrame:
    """Each row once, under the first column that holds a covered value."""
    found, unmatched = [_on_ports(rows.clear())], pl.lit(True)
    for column, pairs in covered:
        if len(pairs):
            pairs = pairs.sort("entry").unique("value", keep="first")
            holds = pl.col(column).is_in(pairs["value"].implode())
            term = pl.col(column).replace_strict(pairs["value"], pairs["entry"], default=None)
            own = rows.filter(holds).filter(unmatched)
            found.append(own.with_columns(term=term, matched=pl.lit(column)))
            unmatched &= ~holds.fill_null(False)
    return pl.concat(found)


def _on_ports(rows: pl.LazyFrame) -> pl.LazyFrame:
    term = pl.col("port") if "port" in rows.collect_schema() else pl.lit(None, pl.String)
    return rows.with_columns(term=term, matched=pl.lit("port"))


def _on_any(alert: Alert, ports: tuple[str, ...]) -> bool:
    activities = alert["rarepath"].get("activities", ())
    return not ports or any(port in ports for each in activities for port in each.get("ports", ()))
