"""What training found in the baseline that its owner should know about."""

import polars as pl

from pipeline.detector.model.version import Finding
from pipeline.signals.registry import SIGNALS
from pipeline.signals.rhythm import BEACON

MAX_FINDINGS = 100  # of beacons, and of the other kinds together
LEAST_BEATS = 10  # records of a beacon, once its rhythm is plain


def trimmed(outliers: pl.DataFrame) -> list[Finding]:
    """One finding for each entity and kind among the rows that were left out, largest first."""
    kind = pl.col("cause").replace_strict(
        {name: s.finding or "outlier" for name, s in SIGNALS.items()}
    )
    sole = [
        pl.when(pl.col(column).n_unique() == 1).then(pl.col(column).first()).alias(name)
        for name, column in (("peer", "peer"), ("port", "dst_port"))
        if column in outliers.columns
    ]
    found = outliers.group_by("entity", kind=kind).agg(*_extent(outliers), *sole)
    return _listed(found.sort("records", "entity", "kind", descending=[True, False, False]))


def beacons(flows: pl.DataFrame) -> list[Finding]:
    """Channels across the perimeter that keep a period.

    Time servers and update checks do too, so those that the fewest hosts share come first.
    """
    found = (
        flows.filter(pl.col("rhythm") >= BEACON, pl.col("direction") != "internal")
        .group_by("entity", "peer", port="dst_port")
        .agg(*_extent(flows), pl.col("period").median(), kind=pl.lit("beacon"))
        .filter(pl.col("records") >= LEAST_BEATS)
    )
    shared = pl.len().over("port", pl.col("period").log().round())
    rank = pl.int_range(pl.len()).over("inbound")
    found = found.sort(shared, -pl.col("records").cast(pl.Int64), "entity", "peer", "port")
    # Inbound and outbound alternate, or guessing at a public address would fill the list.
    return _listed(found.sort(rank, "inbound"))


def _extent(records: pl.DataFrame) -> list[pl.Expr]:
    clock = pl.col("clock")
    whose = [pl.col(name).first() for name in ("host", "inbound") if name in records]
    return [
        pl.len().alias("records"),
        clock.min().alias("first"),
        clock.max().alias("last"),
        *whose,
    ]


def _listed(found: pl.DataFrame) -> list[Finding]:
    return [Finding(**row) for row in found.head(MAX_FINDINGS).iter_rows(named=True)]
