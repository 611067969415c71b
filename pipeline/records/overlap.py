"""Whether sensors that give their names watch different sites that use the same addresses."""

import polars as pl

from pipeline.columns import compacted
from pipeline.records.networks import home_networks

MIN_CONNECTIONS = 10  # Two sensors are compared on an address and an hour if each saw this many.
MIN_ADDRESSES = 3
MIN_DIFFERING = 0.8  # the share of the compared hours
MAX_HOURS = 50_000  # rows of an address, a sensor and an hour; the first ones are enough

_HOUR_COLUMNS = ("observer", "src_ip", "hour")


class OverlapCheck:
    """Two sensors that watch one host see the same connections leave. At two sites they do not.

    An hour's connections are summed up by their smallest hash, which equal sets share.
    """

    def __init__(self) -> None:
        self._hours = pl.DataFrame()

    def add(self, flows: pl.DataFrame, observers: list[pl.DataFrame]) -> None:
        """`observers` have the `line` and the `observer` of the flows."""
        if not observers or "ts" not in flows or len(self._hours) >= MAX_HOURS:
            return
        private = home_networks(()).contains
        leaving = flows["line", "ts", "src_ip", "src_port", "dst_ip"].filter(
            private(flows["src_ip"]) & ~private(flows["dst_ip"])
        )
        rows = leaving.join(pl.concat(observers).drop_nulls(), "line").select(
            "observer",
            "src_ip",
            hour=pl.col("ts") // 3600,
            hash=pl.struct("src_port", "dst_ip").hash(),
            connections=pl.lit(1, pl.Int64),
        )
        hours = pl.concat([self._hours, rows], how="diagonal").group_by(_HOUR_COLUMNS)
        self._hours = compacted(hours.agg(pl.min("hash"), pl.sum("connections")))

    def notice(self) -> str | None:
        if self._hours.is_empty():
            return None
        busy = self._hours.filter(pl.col("connections") >= MIN_CONNECTIONS)
        # Each sensor is compared with one other, since there may be very many.
        first = busy.sort("observer").unique(["src_ip", "hour"], keep="first")
        differs = pl.col("hash") != pl.col("hash_right")
        pairs = (
            first.join(busy, ["src_ip", "hour"])
            .filter(pl.col("observer") != pl.col("observer_right"))
            .group_by("observer", "observer_right")
            .agg(share=differs.mean(), addresses=pl.col("src_ip").filter(differs).unique().sort())
            .filter(
                pl.col("share") >= MIN_DIFFERING, pl.col("addresses").list.len() >= MIN_ADDRESSES
            )
        )
        if pairs.is_empty():
            return None
        one, other, _, addresses = pairs.sort("observer", "observer_right").row(0)
        return (
            f"the sensors {one} and {other} see different connections from {len(addresses):,} of "
            f"the same addresses, such as {addresses[0]}. If they watch different sites, hosts are "
            "being mixed up: give each site a model or a namespace of its own."
        )
