"""The memory of relations, gathered from every record of a period in bounded memory."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from pipeline.detector.policy.contacts import BUSY_STRANGER, FACTS, contacts_of
from pipeline.records.connections import FAILED
from pipeline.relations import Relations
from pipeline.relations.merging import summed
from pipeline.relations.schema import IDENTITY
from pipeline.spool import Spool, evenly_cut

MERGED_AT_ONCE = 250_000  # contacts

# A relation that lasted under this many seconds, and under a quarter of the period, has no usual
# pace. Otherwise one flood in the baseline would vouch for itself.
BRIEF = 3600.0

_UNMEASURED = dict.fromkeys(FACTS, pl.lit(0.0)) | {
    "connections": pl.lit(1.0),
    "answered": ~FAILED,
    "clock": pl.col("ts"),
}


def census(flows: Iterable[pl.DataFrame], *, baseline: bool) -> Relations:
    """Of identified flows with any of the FACTS, whose `connections` are added up.

    The relations of a `baseline` vouch for themselves. Others only show who talks to whom.
    """
    relations = Relations()
    # Merging takes much memory, so it waits until whatever makes the flows has given up its own.
    with Spool() as contacts:
        for batch in flows:
            lacking = {name: value for name, value in _UNMEASURED.items() if name not in batch}
            contacts.append(summed(contacts_of(batch.with_columns(**lacking)), adding=True))
        for some in evenly_cut(contacts, MERGED_AT_ONCE):
            relations = relations.merged(_totals(some, relations), baseline=baseline)
    whole = pl.col("last").max() - pl.col("first").min()
    brief = pl.col("last") - pl.col("first") < (whole / 4).clip(upper_bound=BRIEF)
    return replace(relations, table=relations.table.with_columns(pl.col("pace") * ~brief))


def _totals(contacts: pl.DataFrame, before: Relations) -> pl.DataFrame:
    over_addresses = pl.col("connections").sum().over(IDENTITY)  # of a server with a name
    stray = ~pl.col("answered") & (pl.col("direction") == "inbound")
    known = before.table.select(*IDENTITY, before="connections")
    return (
        summed(contacts, adding=True)
        .join(known, IDENTITY, how="left", nulls_equal=True)
        .with_columns(over_addresses + pl.col("before").fill_null(0))
        .filter(~stray | (pl.col("connections") >= BUSY_STRANGER))
    )
