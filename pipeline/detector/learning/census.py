"""The memory of relations, gathered from every record of a period in bounded memory."""

from collections.abc import Iterable

import polars as pl

from pipeline.detector.policy.contacts import MIN_STRANGER_CONNECTIONS
from pipeline.records.schema import INBOUND
from pipeline.relations import Relations
from pipeline.relations.merging import summed
from pipeline.relations.schema import IDENTITY
from pipeline.spool import Spool, evenly_cut

MERGED_AT_ONCE = 250_000  # contacts


def census(contacts: Iterable[pl.DataFrame]) -> Relations:
    """Gather relations from contacts whose `connections` are increments, and not totals."""
    relations = Relations()
    # Merging takes much memory, so it waits until whatever makes the contacts has given up its own.
    with Spool() as waiting:
        for batch in contacts:
            waiting.append(summed(batch, adding=True))
        for some in evenly_cut(waiting, MERGED_AT_ONCE):
            relations = relations.merged(_totals(some, relations), baseline=False)
    return relations


def _totals(contacts: pl.DataFrame, before: Relations) -> pl.DataFrame:
    over_addresses = pl.col("connections").sum().over(IDENTITY)  # of a server with a name
    stray = ~pl.col("answered") & INBOUND
    known = before.table.select(*IDENTITY, before="connections")
    return (
        summed(contacts, adding=True)
        .join(known, IDENTITY, how="left", nulls_equal=True)
        .with_columns(over_addresses + pl.col("before").fill_null(0))
        .filter(~stray | (pl.col("connections") >= MIN_STRANGER_CONNECTIONS))
    )
