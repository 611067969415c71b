"""What each signal found of each lead over the whole period, in a table of bounded size."""

from collections.abc import Iterable

import polars as pl

from pipeline.columns import compacted
from pipeline.hunt.period import Period
from pipeline.records.kinds import FLOWS

MOST_CANDIDATES = 100_000  # the strongest

_OF_THE_PEAK = ("key", "host", "peer", "port", "direction", "peer_clients", "about_peer")


def candidates(evidence: Iterable[pl.DataFrame], period: Period) -> pl.DataFrame:
    """One row for each `lead` and `cause`: its highest `strength`, whose record that was, the
    `slots` in which it went on, and how many of its `records` were `answered`."""
    found: list[pl.DataFrame] = []
    for rows in evidence:
        new = rows.with_columns(port=FLOWS.port_name).select(
            "lead",
            "cause",
            *_OF_THE_PEAK,
            strength="score",
            slots=period.slots(rows["began"].to_numpy(), rows["ended"].to_numpy()),
            records=pl.repeat(1, pl.len(), dtype=pl.Int64),
            answered=pl.col("answered").cast(pl.Int64),
        )
        found = [compacted(merged(pl.concat([*found, new])))]
    return found[0]


def merged(found: pl.DataFrame) -> pl.DataFrame:
    """Of the rows with one lead and cause, one."""
    return (
        found.sort("strength", descending=True, maintain_order=True)
        .group_by("lead", "cause", maintain_order=True)
        .agg(
            pl.col(*_OF_THE_PEAK, "strength").first(),
            pl.col("slots").bitwise_or(),
            pl.col("records", "answered").sum(),
        )
        .head(MOST_CANDIDATES)
    )
