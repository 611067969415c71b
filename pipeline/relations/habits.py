"""Habits: how something that is merely odd stops alerting, for one relation alone.

A relation that was odd on three days is excused from then on, as far as the mildest of those days
and a little more. Beacons, uploads, scans, floods and lateral movement are never habits.
"""

import polars as pl

PROBATION_DAYS = 3
NEXT_DAY = 20 * 3600.0  # seconds: the same hour tomorrow, or a little earlier
SLACK = 1.3  # an excuse reaches this many times as far as what earned it

# A relation's habit is that of its client, unless that calls in from outside.
_INBOUND = pl.col("direction") == "inbound"
HOST = pl.when(_INBOUND).then("server").otherwise("client")
PEER = pl.when(_INBOUND).then("client").otherwise("server")


def with_habits(relations: pl.DataFrame) -> pl.DataFrame:
    """Take in each relation's latest `oddity` and `hostile`."""
    oddity, days, today = pl.col("oddity"), pl.col("odd_days"), pl.col("odd_today")
    odd = oddity > pl.col("excused")
    # Days count forwards only, so records that flip between two dates earn two at the most.
    new_day = odd & ((days == 0) | (pl.col("last") >= pl.col("odd_day_began") + NEXT_DAY))
    earlier = pl.when(days > 1).then(pl.min_horizontal("odd_mildest", today)).otherwise(today)
    counted = relations.with_columns(
        odd_days=pl.when("hostile").then(0).otherwise(days + new_day).cast(pl.UInt8),
        odd_day_began=pl.when(new_day).then("last").otherwise("odd_day_began"),
        odd_today=pl.when(new_day).then(oddity).otherwise(pl.max_horizontal(today, oddity)),
        odd_mildest=pl.when(new_day).then(earlier).otherwise("odd_mildest"),
    )
    earned = days >= PROBATION_DAYS
    reach = SLACK * pl.min_horizontal("odd_mildest", today)
    return counted.with_columns(
        excused=pl.when(earned).then(reach).otherwise("excused"),
        odd_days=pl.when(earned).then(0).otherwise(days).cast(pl.UInt8),
    ).drop("oddity", "hostile")
