"""What the memory of relations knows of a host: its role, its peers and its habits."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import polars as pl

from pipeline.records.kinds import FLOWS
from pipeline.relations import Relations
from pipeline.relations.habits import HOST, PEER, PROBATION_DAYS
from pipeline.relations.index import NEW_FOR
from pipeline.words import counted, iso_minute

Row = dict[str, Any]

NAMED_PORTS = 5  # in the sentence on a role

_PORT = FLOWS.port_name.alias("port")


@dataclass(frozen=True)
class Profile:
    address: str
    name: str | None  # by DHCP
    role: str
    hours: str  # in which it has made connections
    serves: list[Row]
    usual_peers: list[Row]  # the busiest first
    new_peers: list[Row]  # the newest first

    @classmethod
    def of(cls, address: str, relations: Relations, name: str | None = None) -> Self:
        table = _with_port_names(relations)
        now = table["last"].quantile(0.99, "lower") or 0.0  # a few wrong times do not move it
        calls = table.with_columns(other_clients=pl.col("client").n_unique().over("server") - 1)
        calls = calls.filter(~pl.col("named"), client=address)  # a name stands for its addresses
        # As the detector sees it: what has only ever been suspect stays new.
        new = ~pl.col("trained") & (pl.col("suspect") | (pl.col("first") + NEW_FOR > now))
        usual = calls.filter(~new).sort("connections", "server", "port", descending=True)
        serves = (
            table.filter("answered", server=address)
            .group_by("port")
            .agg(clients=pl.len(), from_outside=(pl.col("direction") == "inbound").sum())
            .sort("clients", "port", descending=True)
        )
        return cls(
            address,
            name,
            _role(usual, serves),
            _hours(usual["hours"].bitwise_or() or 0),  # type: ignore[arg-type]
            serves.to_dicts(),
            _peers(usual),
            _peers(calls.filter(new).sort("first", "server", "port", descending=True)),
        )

    @property
    def is_known(self) -> bool:
        return bool(self.serves or self.usual_peers or self.new_peers)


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


def _peers(calls: pl.DataFrame) -> list[Row]:
    return [
        {
            "peer": row["server"],
            "port": row["port"],
            "direction": row["direction"],
            "other_clients": row["other_clients"],
            "first_seen": iso_minute(row["first"]),
            "last_seen": iso_minute(row["last"]),
        }
        for row in calls.to_dicts()
    ]


def _role(usual: pl.DataFrame, serves: pl.DataFrame) -> str:
    parts = []
    if len(serves):
        ports = ", ".join(serves["port"][:NAMED_PORTS])
        more = f" and {len(serves) - NAMED_PORTS:,} more" if len(serves) > NAMED_PORTS else ""
        parts.append(f"server on {ports}{more}")
    peers = usual.filter(pl.col("direction") != "multicast").unique("server")
    if len(peers):
        inside = int(peers["direction"].is_in(["internal", "inbound"]).sum())
        parts.append(
            f"client of {inside:,} inside and {counted(len(peers) - inside, 'outside peer')}"
        )
    return "; ".join(parts) or "none yet"


def _hours(bits: int) -> str:
    runs = ([*hours] for on, hours in groupby(range(24), lambda hour: bits >> hour & 1) if on)
    return ", ".join(f"{hours[0]:02}:00-{hours[-1] + 1:02}:00" for hours in runs)
