"""Counts over time, for the whole network and for each host, in bounded memory."""

from functools import cached_property
from itertools import pairwise

import polars as pl

from pipeline.web.plots import DAY, HOUR, Axis, Plot, Scale
from pipeline.words import counted, span

BUCKETS = 200  # across a plot
HOSTS = 10_000  # the flagged ones, then the busiest
# Each is a multiple of the one before, so buckets merge exactly. After the last they double.
STEPS = (1, 5, 15, 30, 60, 300, 600, 1800, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
_NEXT_STEP = dict(pairwise(STEPS))
_COUNTS = pl.col("connections", "flagged").sum()


class Timeline:
    """Buckets of `step` seconds, or of records that have no time. The step grows to fit them."""

    def __init__(self) -> None:
        self.step, self.timed = 1, True
        self.buckets = pl.DataFrame()  # bucket, connections, flagged, score, threshold
        self.hosts = pl.DataFrame()  # host, bucket, connections, flagged

    def add(self, records: pl.DataFrame, by_host: pl.DataFrame | None) -> None:
        """Both have the columns of their table, with a `clock` in place of the bucket."""
        self.timed = by_host is not None
        self.buckets = _whole(pl.concat([self.buckets, self._bucketed(records)]))
        earlier = self.step
        while Axis(self.buckets["bucket"].to_list(), self.step).length > BUCKETS:
            before, self.step = self.step, _NEXT_STEP.get(self.step, 2 * self.step)
            self.buckets = _whole(_widened(self.buckets, self.step // before))
        if by_host is not None:
            held = [_widened(self.hosts, self.step // earlier)] if len(self.hosts) else []
            self.hosts = _of_hosts(pl.concat([*held, self._bucketed(by_host)]))
        vars(self).pop("axis", None)

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.buckets["bucket"].to_list(), self.step, self.timed)

    def plot(self, buckets: pl.DataFrame) -> Plot:
        """The connections of the whole network's buckets, or of one host's."""
        # A bucket may hold nothing but a flagged later row of a connection.
        counts = buckets.select(pl.max_horizontal("connections", "flagged")).to_series()
        scale = Scale(max(counts), root=True)
        heights = pl.Series([scale.height(count) for count in counts])
        shares = buckets["flagged"] / counts.clip(1)
        layers = {
            "calm": self.axis.bars(buckets["bucket"], heights),
            "flagged": self.axis.bars(buckets["bucket"], heights * shares),
        }
        title = f"Connections in each {span(self.step)}" if self.timed else "Flagged records"
        remark = "The flagged share is coloured." if layers["flagged"] else ""
        if not self.timed:
            remark = f"In each {counted(self.step, 'record')}."
        layers["cut"] = self.axis.cuts()
        return Plot(title, remark, layers, self.axis.ticks(), scale.ticks())

    def score_plot(self) -> Plot | None:
        buckets, axis = self.buckets.drop_nulls("threshold"), self.axis
        if buckets.is_empty():
            return None
        scale = Scale(max(*buckets["score"], *buckets["threshold"]))
        flagged = buckets.filter(pl.col("flagged") > 0)
        layers = {
            style: axis.bars(part["bucket"], map(scale.height, part["score"]))
            for style, part in (("calm", buckets), ("flagged", flagged))
        }
        levels = [100 - scale.height(threshold) for threshold in buckets["threshold"]]
        places = (axis.x(bucket * self.step) for bucket in buckets["bucket"])
        steps = "".join(f"H{x:.2f}V{y:.1f}" for x, y in zip(places, levels, strict=True))
        layers["threshold"] = f"M0 {levels[0]:.1f}{steps}H100"
        remark = "Coloured where a record was flagged. The dashed line is the threshold."
        return Plot("The highest score", remark, layers, axis.ticks(), scale.ticks())

    def _bucketed(self, rows: pl.DataFrame) -> pl.DataFrame:
        bucket = (pl.col("clock") // self.step).cast(pl.Int64).alias("bucket")
        return rows.select(pl.col("^host$"), bucket, pl.exclude("host", "clock"))


def _widened(buckets: pl.DataFrame, factor: int) -> pl.DataFrame:
    return buckets.with_columns(pl.col("bucket") // factor)


def _whole(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("bucket").agg(_COUNTS, pl.col("score", "threshold").max()).sort("bucket")


def _of_hosts(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.group_by("host", "bucket").agg(_COUNTS)
    kept = rows.group_by("host").agg(_COUNTS).top_k(HOSTS, by=["flagged", "connections"])
    return rows.join(kept, "host", how="semi")
