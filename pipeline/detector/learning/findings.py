"""What training found in the baseline that its owner should know about."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from pipeline.detector.timing import BEACON

MAX_FINDINGS = 100  # of beacons, and of the other kinds together
LEAST_BEATS = 10  # records of a beacon, once its rhythm is plain


@dataclass(frozen=True)
class Finding:
    kind: Literal["scan", "flood", "outlier", "beacon"]
    entity: str
    records: int
    first: float  # seconds since the epoch, or a record's number where there is no time
    last: float
    peer: str | None = None
    port: int | None = None
    period: float | None = None  # seconds


def trimmed(outliers: pl.DataFrame) -> list[Finding]:
    """One finding for each entity and kind among the rows that were left out, largest first."""
    kind = pl.col("cause").replace_strict(
        {"fan_out": "scan", "pace": "flood", "dwell": "flood"}, default="outlier"
    )
    sole = [
        pl.when(pl.col(column).n_unique() == 1).then(pl.col(column).first()).alias(name)
        for name, column in (("peer", "peer"), ("port", "dst_port"))
        if column in outliers.columns
    ]
    found = outliers.group_by("entity", kind=kind).agg(*_extent(), *sole)
    return _listed(found.sort("records", "entity", "kind", descending=[True, False, False]))


def beacons(flows: pl.DataFrame) -> list[Finding]:
    """Channels across the perimeter that keep a period.

    Time servers and update checks do too, so those that the fewest hosts share come first.
    """
    found = (
        flows.filter(pl.col("rhythm") >= BEACON, pl.col("direction") != "internal")
        .group_by("entity", "peer", port="dst_port")
        .agg(*_extent(), pl.col("period").median(), kind=pl.lit("beacon"))
        .filter(pl.col("records") >= LEAST_BEATS)
    )
    shared = pl.len().over("port", pl.col("period").log().round())
    inbound = pl.col("entity").str.ends_with(" in")
    rank = pl.int_range(pl.len()).over(inbound)
    found = found.sort(shared, -pl.col("records").cast(pl.Int64), "entity", "peer", "port")
    # Turn about, or the guessing that any public address draws would crowd out our own hosts.
    return _listed(found.sort(rank, inbound))


def _extent() -> list[pl.Expr]:
    clock = pl.col("clock")
    return [pl.len().alias("records"), clock.min().alias("first"), clock.max().alias("last")]


def _listed(found: pl.DataFrame) -> list[Finding]:
    return [Finding(**row) for row in found.head(MAX_FINDINGS).iter_rows(named=True)]
