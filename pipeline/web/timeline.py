"""Connections over time: of a whole run, in bounded memory, or of one host's history."""

from functools import cached_property
from itertools import pairwise

import polars as pl

from pipeline.history.terms import Period
from pipeline.web.plots import DAY, HOUR, Axis, Plot, Scale
from pipeline.words import counted, span

BUCKETS = 200  # across a plot
PENDING_ROWS, PENDING_BATCHES = 200_000, 500  # summed together, since a query has a fixed cost
# Each is a multiple of the one before, so buckets merge exactly. After the last they double.
STEPS = (1, 5, 15, 30, 60, 300, 600, 1800, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
_NEXT_STEP = dict(pairwise(STEPS))


class Timeline:
    """Buckets of `step` seconds, or of records that have no time. The step grows to fit them.

    Call `settle` before reading it.
    """

    def __init__(self) -> None:
        self.step, self.timed, self.scored = 1, True, False
        self.records = self.flagged = 0
        self.start, self.end = float("inf"), float("-inf")
        self.buckets = pl.DataFrame()  # bucket, records, flagged, score, threshold
        self._pending: list[pl.DataFrame] = []

    def add(self, records: pl.DataFrame, threshold: float | None) -> None:
        """With a threshold, the records have been scored against it."""
        if records.is_empty():
            return
        self.timed, self.scored = "ts" in records, threshold is not None
        rows = records.select(
            clock="ts" if self.timed else "clock",
            records=pl.lit(1, pl.Int64),
            flagged=(pl.col("flagged") if self.scored else pl.lit(0)).cast(pl.Int64),
            score=(pl.col("score") if self.scored else pl.lit(None)).cast(pl.Float64),
            threshold=pl.lit(threshold, pl.Float64),
        )
        self._pending.append(rows)
        self.records += len(rows)
        if sum(map(len, self._pending)) >= PENDING_ROWS or len(self._pending) >= PENDING_BATCHES:
            self.settle()

    def settle(self) -> None:
        if not self._pending:
            return
        rows, self._pending = pl.concat(self._pending), []
        self.flagged += int(rows["flagged"].sum())
        first, last = rows.select(first=pl.min("clock"), last=pl.max("clock")).row(0)
        self.start, self.end = min(self.start, first), max(self.end, last)
        bucket = (pl.col("clock") // self.step).cast(pl.Int64).alias("bucket")
        self.buckets = _summed(pl.concat([self.buckets, rows.select(bucket, pl.exclude("clock"))]))
        while Axis(self.buckets["bucket"].to_list(), self.step).length > BUCKETS:
            before, self.step = self.step, _NEXT_STEP.get(self.step, 2 * self.step)
            wider = pl.col("bucket") // (self.step // before)
            self.buckets = _summed(self.buckets.with_columns(wider))
        vars(self).pop("axis", None)

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.buckets["bucket"].to_list(), self.step, self.timed)

    def plot(self) -> Plot:
        each = span(self.step) if self.timed else counted(self.step, "record")
        title = f"Records in each {each}" if self.timed else f"Flagged records in each {each}"
        counts = self.buckets.select("bucket", "records", "flagged")
        return _bars(title, self.axis, counts)

    def score_plot(self) -> Plot | None:
        if not self.scored:
            return None
        buckets, axis = self.buckets, self.axis
        scale = Scale(max(*buckets["score"].fill_null(0), *buckets["threshold"]))
        flagged = buckets.filter(pl.col("flagged") > 0)
        layers = {
            style: axis.bars(part["bucket"], map(scale.height, part["score"].fill_null(0)))
            for style, part in (("calm", buckets), ("flagged", flagged))
        }
        levels = [100 - scale.height(threshold) for threshold in buckets["threshold"]]
        places = (axis.x(bucket * self.step) for bucket in buckets["bucket"])
        steps = "".join(f"H{x:.2f}V{y:.1f}" for x, y in zip(places, levels, strict=True))
        layers["threshold"] = f"M0 {levels[0]:.1f}{steps}H100"
        remark = "Coloured where a record was flagged. The dashed line is the threshold."
        return Plot("The highest score", remark, layers, axis.ticks(), scale.ticks())


def hourly_plot(hours: pl.DataFrame, whole: Period) -> tuple[Plot, Axis] | None:
    """A host's or a peer's connections, over the whole history so that a recent start shows."""
    if hours.is_empty() or whole.since is None or whole.until is None:
        return None
    fitting = (step for step in STEPS if step >= max(HOUR, (whole.until - whole.since) / BUCKETS))
    step = next(fitting, DAY)
    last = int(whole.until // step)
    # Where one wrong time stretches the history, the silence after it is drawn short.
    recent = range(max(int(whole.since // step), last - BUCKETS), last + 1)
    counts = hours.group_by(bucket=pl.col("hour") // step).agg(pl.sum("connections", "failed"))
    axis = Axis(sorted({*recent, *counts["bucket"]}), step)
    each = "hour" if step == HOUR else span(step)
    return _bars(f"Connections in each {each}", axis, counts, "Failed ones are coloured."), axis


def _bars(title: str, axis: Axis, counts: pl.DataFrame, legend: str = "") -> Plot:
    """The columns are the bucket, its count, and how many of those are coloured."""
    buckets, whole, part = counts.get_columns()
    scale = Scale(max(whole), root=True)
    heights = pl.Series([scale.height(count) for count in whole])
    layers = {
        "calm": axis.bars(buckets, heights),
        "flagged": axis.bars(buckets, heights * part / whole.clip(1)),
        "cut": axis.cuts(),
    }
    return Plot(title, legend if layers["flagged"] else "", layers, axis.ticks(), scale.ticks())


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    summed = rows.group_by("bucket").agg(pl.sum("records", "flagged"), pl.max("score", "threshold"))
    return summed.sort("bucket")
