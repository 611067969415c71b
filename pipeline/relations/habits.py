"""Habits: relations that were flagged once, and have gone on without being flagged since.

Nothing excuses a habit. It has only lost the part of its score that came from being new.
"""

from dataclasses import replace
from typing import Any

import polars as pl

from pipeline.records.kinds import FLOWS
from pipeline.relations.index import ESTABLISHED_AFTER
from pipeline.relations.memory import Relations
from pipeline.relations.schema import HOST, PEER
from pipeline.words import iso_minute

_IS_HABIT = (pl.col("last") - pl.col("flagged") > ESTABLISHED_AFTER) & ~pl.col("named")


def habits(relations: Relations, host: str | None = None) -> list[dict[str, Any]]:
    table = relations.table.filter(_IS_HABIT).with_columns(host=HOST, peer=PEER)
    table = table.rename({"port": "dst_port"}).with_columns(port=FLOWS.port_name)
    return [
        {
            **{name: row[name] for name in ("host", "peer", "port", "direction")},
            "state": f"last flagged at {iso_minute(row['flagged'])}",
            "last_seen": iso_minute(row["last"]),
        }
        for row in table.sort("host", "peer", "port").iter_rows(named=True)
        if host in (None, row["host"])
    ]


def without_habits(relations: Relations, host: str, peer: str | None = None) -> Relations:
    """Forget a host's habits, with one peer or with all, so that they are new again."""
    theirs = HOST.eq(host) if peer is None else HOST.eq(host) & PEER.eq(peer)
    forgotten = (theirs & _IS_HABIT).fill_null(False)
    return replace(relations, table=relations.table.filter(~forgotten))
