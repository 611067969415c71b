"""What a search has found, as tables for people or as JSON lines for programs."""

import sys
from collections.abc import Sequence
from typing import Any

import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.alerts.terminal import AlertPrinter, json_line, print_table
from pipeline.history.search import Found
from pipeline.words import counted, iso_minute, size

SHOWN = 50  # rows of each table
_TIMES = pl.from_epoch(pl.col("first", "last")).dt.strftime("%Y-%m-%dT%H:%M:%SZ").name.keep()


def write_found(found: Found) -> None:
    for kind, rows in (("connection", found.connections), ("lookup", found.lookups)):
        name = pl.col("client").replace_strict(found.names, default=None, return_dtype=pl.String)
        rows = rows.select(pl.lit(kind).alias("type"), pl.all(), client_name=name)
        for part in rows.with_columns(_TIMES).iter_slices():
            lines = part.write_ndjson()
            # Escaped, as alerts are, so that it is safe to look at on a terminal.
            sys.stdout.write(lines if lines.isascii() else "".join(map(json_line, part.to_dicts())))
    sys.stdout.writelines(json_line({"type": "alert", "alert": alert}) for alert in found.alerts)


def print_found(found: Found) -> None:
    def end(row: dict[str, Any], side: str) -> str:
        name = row.get(f"{side}_name") or found.names.get(row[side])
        return f"{row[f'{side}_ip'] or 'many'}{f' ({name})' if name else ''}"

    connections = [
        {"client": end(row, "client"), "server": end(row, "server"), "port": row["port"] or "many"}
        | amounts(row)
        for row in found.connections.head(SHOWN).to_dicts()
    ]
    lookups = [
        {
            "client": end(row, "client"),
            "query": row["query"] or f"many under {row['domain'] or 'any domain'}",
            "lookups": row["lookups"],
            "no_such_name": row["nxdomain"],
            "answers": ", ".join(row["answers"][:3]) + (", ..." if len(row["answers"]) > 3 else ""),
            **times(row),
        }
        for row in found.lookups.head(SHOWN).to_dicts()
    ]
    print_section("Connections", connections, len(found.connections), "earliest", "a pipe gets all")
    print_section("Lookups", lookups, len(found.lookups), "earliest", "a pipe gets all")
    print_alerts(found.alerts, SHOWN, "a pipe gets all")


def describe_found(found: Found) -> str:
    clients = pl.concat([found.connections["client"], found.lookups["client"]]).drop_nulls()
    if found.connections.is_empty() and found.lookups.is_empty():
        return "no connection or lookup matches"
    connections = counted(int(found.connections["connections"].sum()), "connection")
    lookups = counted(int(found.lookups["lookups"].sum()), "lookup")
    return f"{connections} and {lookups} by {counted(clients.n_unique(), 'client')}"


def print_section(
    title: str, rows: Sequence[dict[str, Any]], count: int, which: str, rest: str, most: int = 0
) -> None:
    """`rows` are the first of `count`. `which` says how they were chosen, `rest` how to see all."""
    shown = most or len(rows)
    cut = f"; the {which} {shown} follow, and {rest}" if count > shown else ""
    print(f"\n{title}: {f'{count:,}' if count else 'none'}{cut}")
    if rows:
        print_table(rows)


def print_alerts(alerts: list[Alert], most: int, rest: str) -> None:
    print_section("Alerts", [], len(alerts), "latest", rest, most)
    AlertPrinter(live=True, table=True).print(alerts[-most:])


def amounts(row: dict[str, Any]) -> dict[str, Any]:
    sizes = {name: None if row[name] is None else size(row[name]) for name in ("sent", "received")}
    return {"count": row["connections"], "failed": row["failed"], **sizes, **times(row)}


def times(row: dict[str, Any]) -> dict[str, str]:
    return {name: iso_minute(row[name])[:-1].replace("T", " ") for name in ("first", "last")}
