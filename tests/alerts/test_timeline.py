import numpy as np
import polars as pl

from pipeline.alerts.timeline import BUCKETS, WIDTH, Chart, Timeline


def timeline_of(clocks, scores, cuts=1):
    timeline = Timeline()
    records = pl.DataFrame({"clock": clocks, "score": scores, "flagged": scores > 3})
    for part in records.iter_slices(len(records) // cuts):
        timeline.add(part, 3.0)
    return timeline


def test_buckets_are_bounded_and_hold_the_highest_scores():
    rng = np.random.default_rng(0)
    clocks, scores = np.sort(rng.uniform(1e9, 1e9 + 1e6, 20_000)), rng.exponential(size=20_000)
    timeline = timeline_of(clocks, scores, cuts=20)
    assert BUCKETS / 2 <= len(timeline.buckets) <= BUCKETS
    for bucket, peak in timeline.buckets["bucket", "peak"].rows():
        assert peak == scores[clocks // timeline.step == bucket].max()


def test_one_wrong_time_does_not_squeeze_the_chart():
    clocks = np.append(0, 1.7e9 + np.arange(5000.0))
    chart = Chart(timeline_of(clocks, np.ones(len(clocks))), timed=True)
    assert chart.x(clocks[-1]) - chart.x(clocks[1]) > 0.85 * WIDTH
    assert len(chart.time_ticks()) >= 4
