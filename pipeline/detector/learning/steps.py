"""Each entity's steps from context to context in the training records, summed in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats, Integers
from pipeline.durations import DAY
from pipeline.keys import mix
from pipeline.markov import TransitionCounts

HSMM_SYMBOLS = 30_000  # The HSMM is trained on about this many steps, at most.
HSMM_STRETCH = 100
BULK = 0.1  # the share of the traffic that gives a state full support
# A rare state has no support up to the first number of host-days, and full from the second.
STRAY_HOST_DAYS, SETTLED_HOST_DAYS = 3, 7


@dataclass(frozen=True)
class Steps:
    counts: TransitionCounts
    rows: Integers  # in each context
    records: Integers  # the modelled ones among them
    host_days: Integers  # on which each context occurs, up to SETTLED_HOST_DAYS
    stretches: pl.DataFrame  # some of the steps, as `fit_durations` takes them

    @classmethod
    def of(cls, batches: Iterable[pl.DataFrame], states: Integers, chosen: int) -> Self:
        """From the `key`, `row` and `ts` of all records. With no `ts`, a record lasts a second.

        Those that are `modelled` make the sequences, and this many of them are `chosen` to count.
        """
        counts, (rows, records) = TransitionCounts.empty(), np.zeros((2, len(states)), np.int64)
        latest = pl.DataFrame(schema={"key": pl.UInt64, "before": pl.Int64, "count": pl.Int64})
        days: list[pl.DataFrame] = []
        stretches = []
        for batch in batches:
            rows += np.bincount(batch["row"].filter(batch["chosen"]), minlength=len(states))
            steps = batch.filter("modelled").join(latest, "key", how="left", maintain_order="left")
            steps = steps.with_columns(
                before=pl.col("row").shift().over("key").fill_null(pl.col("before")),
                count=pl.int_range(1, pl.len() + 1).over("key") + pl.col("count").fill_null(0),
            )
            now = steps.select("key", before="row", count="count")
            latest = pl.concat([latest, now]).unique("key", keep="last")
            steps = steps.filter("chosen")
            hops = steps.drop_nulls("before")
            counts += TransitionCounts.of(states[hops["before"]], states[hops["row"]])
            records += np.bincount(steps["row"], minlength=len(states))
            day = pl.col("ts" if "ts" in steps else "count") // DAY
            seen = pl.concat([*days, steps.select("row", "key", day=day)]).unique()
            days = [seen.group_by("row").head(SETTLED_HOST_DAYS)]
            stretches.append(_drawn(steps, HSMM_SYMBOLS / chosen))
        host_days = np.bincount(days[0]["row"], minlength=len(states))
        return cls(counts, rows, records, host_days, pl.concat(stretches))

    @property
    def support(self) -> Floats:
        """Each state's support: by its share of traffic or, as for a backup, by its host-days."""
        spread = np.interp(self.host_days, [STRAY_HOST_DAYS, SETTLED_HOST_DAYS], [0.0, 1.0])
        support: Floats = np.clip(self.records / self.records.sum() / BULK, spread, 1.0)
        return support


def _drawn(steps: pl.DataFrame, share: float) -> pl.DataFrame:
    """Draw stretches of steps at random, since a fixed stride could miss some hosts altogether."""
    run = mix(steps["key"].to_numpy(), (steps["count"].to_numpy() - 1) // HSMM_STRETCH)
    return pl.DataFrame({"run": run, "row": steps["row"]}).filter(run / 2**64 <= share)
