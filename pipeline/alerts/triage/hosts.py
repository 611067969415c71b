"""The habits that the memory of relations holds."""

from typing import Any

import polars as pl

from pipeline.records.kinds import FLOWS
from pipeline.relations import Relations
from pipeline.relations.habits import HOST, PEER, PROBATION_DAYS
from pipeline.words import iso_minute

Row = dict[str, Any]

_PORT = FLOWS.port_name.alias("port")


def habits(relations: Relations, address: str | None = None) -> list[Row]:
    """What has stopped alerting by being repeated, and what will after one more day."""
    table = _with_port_names(relations).with_columns(host=HOST, peer=PEER)
    nearly = pl.col("odd_days") >= PROBATION_DAYS - 1
    table = table.filter((pl.col("excused") > 0) | nearly)
    if address:
        table = table.filter(host=address)
    return [
        {
            "host": row["host"],
            "peer": row["peer"],
            "port": row["port"],
            "direction": row["direction"],
            "state": f"excused up to a score of {row['excused']:.2f}"
            if row["excused"]
            else f"odd on {row['odd_days']} of the {PROBATION_DAYS} days that make a habit",
            "last_seen": iso_minute(row["last"]),
        }
        for row in table.sort(pl.col("excused") == 0, "host", "peer", "port").to_dicts()
    ]


def _with_port_names(relations: Relations) -> pl.DataFrame:
    return relations.table.rename({"port": "dst_port"}).with_columns(_PORT)
