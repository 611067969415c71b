"""Summing up the rows of a scan or a flood, so that it cannot fill the history.

Counts and bytes stay exact. A row that stands for many has null in the columns that differed.
"""

from typing import NamedTuple

import polars as pl

from pipeline.history.tables import CONNECTIONS, FINDINGS, LOOKUPS, Table

MAX_ROWS_ALIKE = 4096  # One scan, flood or tunnel keeps this many rows of its own in an hour.
MAX_FINDINGS_A_DAY = 100_000  # those with the highest scores are kept

_CLIENT, _SERVER = ("client", "client_ip"), ("server", "server_ip", "server_name")
_UNANSWERED = pl.col("failed") >= pl.col("connections")


class _Limit(NamedTuple):
    group: tuple[str, ...]  # an hour's rows that agree in these columns are counted together
    blanked: tuple[str, ...]  # These columns become null in the rows that exceed the limit.
    applies: pl.Expr


_LIMITS = {
    CONNECTIONS: (
        _Limit(("client", "server"), ("port",), _UNANSWERED),  # a scan of one server's ports
        _Limit(("client", "port"), _SERVER, _UNANSWERED),  # a sweep of one port
        _Limit(("client",), (*_SERVER, "port"), _UNANSWERED),
        _Limit(("server",), _CLIENT, _UNANSWERED),  # a flood from forged addresses
    ),
    LOOKUPS: (_Limit(("client", "domain"), ("query", "answers"), pl.lit(True)),),  # a DNS tunnel
}
# In an hour that still has too many rows, those that sort first by this expression are kept.
_KEPT_FIRST = {
    CONNECTIONS: 2 * _UNANSWERED + pl.col("direction").is_in(["inbound", "external"]),
    LOOKUPS: pl.col("nxdomain") > 0,
}


def bounded(table: Table, rows: pl.DataFrame, max_rows_an_hour: int) -> tuple[pl.DataFrame, int]:
    """Return one day's merged rows within the limits, and how many rows that has saved."""
    before = len(rows)
    if table is FINDINGS and before > MAX_FINDINGS_A_DAY:
        rows = rows.top_k(MAX_FINDINGS_A_DAY, by="score")
    for group, blanked, applies in _LIMITS.get(table, ()):
        alike = rows.lazy().filter(applies).group_by("hour", *group).len()
        if len(rows) > MAX_ROWS_ALIKE and _largest(alike) > MAX_ROWS_ALIKE:
            place = pl.int_range(pl.len()).over("hour", *group, applies.alias("applies"))
            excess = applies & (place >= MAX_ROWS_ALIKE)
            rows = _summed(table, rows.sort("first", *table.keys), excess, blanked)
    if table.totals and _largest(rows.lazy().group_by("hour").len()) > max_rows_an_hour:
        rows = rows.sort(_KEPT_FIRST.get(table, pl.col("first")), *table.keys)
        excess = pl.int_range(pl.len()).over("hour") >= max_rows_an_hour
        blanked = tuple(name for name in table.keys if name not in ("hour", "direction"))
        rows = _summed(table, rows, excess, blanked)
    return rows, before - len(rows)


def _largest(groups: pl.LazyFrame) -> int:
    return int(groups.select(pl.max("len")).collect().item() or 0)


def _summed(
    table: Table, rows: pl.DataFrame, excess: pl.Expr, blanked: tuple[str, ...]
) -> pl.DataFrame:
    kept = ~rows.select(excess).to_series()
    blank = rows.lazy().with_columns(pl.when(kept).then(pl.col(blanked)).name.keep())
    return table.merged(blank).collect()
