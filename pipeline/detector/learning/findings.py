"""What a model keeps of its baseline for its owner: what was trimmed, and what beacons in it."""

import polars as pl

from pipeline.columns import compacted
from pipeline.detector.model.version import Finding
from pipeline.records.ports import HOUSEKEEPING
from pipeline.relations import Relations
from pipeline.signals.registry import SIGNALS
from pipeline.signals.rhythm import BEACON

MAX_FINDINGS = 100  # of beacons, and of the other kinds together
COUNTED = 10_000  # findings that are added up while the records go by


class Trimmed:
    """One finding for each entity and kind among the rows that were left out."""

    def __init__(self) -> None:
        self._found: list[pl.DataFrame] = []

    def add(self, outliers: pl.DataFrame) -> None:
        kinds = {name: signal.finding or "outlier" for name, signal in SIGNALS.items()}
        rows = outliers.select(
            "entity",
            "^(host|peer|inbound)$",
            *(pl.col("dst_port").alias("port"),) * ("dst_port" in outliers),
            kind=pl.col("cause").replace_strict(kinds, return_dtype=pl.String),
            records=pl.repeat(1, pl.len(), dtype=pl.Int64),
            first="clock",
            last="clock",
        )
        sole = (
            pl.when(pl.col(name).n_unique() == 1).then(pl.col(name).first())
            for name in ("host", "peer", "inbound", "port")
            if name in rows
        )
        found = (
            pl.concat([*self._found, rows])
            .group_by("entity", "kind")
            .agg(*sole, pl.sum("records"), pl.min("first"), pl.max("last"))
            .sort("records", "entity", "kind", descending=[True, False, False])
        )
        self._found = [compacted(found.select(rows.columns).head(COUNTED))]

    def largest_first(self) -> list[Finding]:
        return _listed(self._found[0])


def beacons(relations: Relations) -> list[Finding]:
    """Relations across the perimeter that keep a period.

    Time servers and update checks do too, so housekeeping and what many hosts share come last.
    """
    inbound = pl.col("direction") == "inbound"
    host = pl.when(inbound).then("server").otherwise("client")
    found = relations.table.filter(
        pl.col("rhythm") >= BEACON,
        ~pl.col("named"),
        ~pl.col("direction").is_in(["internal", "multicast"]),
    ).select(
        *("first", "last", "port", "period"),
        kind=pl.lit("beacon"),
        entity=host + pl.when(inbound).then(pl.lit(" in")).otherwise(pl.lit(" out")),
        host=host,
        peer=pl.when(inbound).then("client").otherwise("server"),
        inbound=inbound,
        records=pl.col("connections").cast(pl.Int64),
    )
    shared = pl.len().over("port", pl.col("period").log().round())
    rank = pl.int_range(pl.len()).over("inbound")
    found = found.sort(
        pl.col("port").is_in(HOUSEKEEPING), shared, -pl.col("records"), "entity", "peer", "port"
    )
    # Inbound and outbound alternate, or guessing at a public address would fill the list.
    return _listed(found.sort(rank, "inbound"))


def _listed(found: pl.DataFrame) -> list[Finding]:
    return [Finding(**row) for row in found.head(MAX_FINDINGS).iter_rows(named=True)]
