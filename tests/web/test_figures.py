"""What the pages sum and draw, against plain loops and hand calculations."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from pipeline.history.terms import Period
from pipeline.web import pictures
from pipeline.web.plots import Axis
from pipeline.web.timeline import Timeline, hourly_plot
from pipeline.words import timestamp
from tests.web.leads import START


def gathered(times, cuts=1):
    timeline = Timeline()
    for part in np.array_split(np.asarray(times, float), cuts):
        timeline.add(pl.DataFrame({"ts": part}), None)
        timeline.settle()
    return timeline


@pytest.mark.parametrize("cuts", [1, 7])
def test_counts_are_exact_wherever_batches_are_cut(cuts):
    times = START + np.sort(np.random.default_rng(0).uniform(0, 1e6, 3000))
    timeline = gathered(times, cuts)
    assert timeline.step == 7200  # of an hour there would be 278 buckets
    assert dict(timeline.buckets["bucket", "records"].rows()) == Counter(times // 7200)


def test_a_host_that_began_late_is_drawn_at_the_end_of_the_history():
    hours = pl.DataFrame({"hour": [int(START) + 9 * 3600], "connections": [4], "failed": [1]})
    plot, _ = hourly_plot(hours, Period(START, START + 10 * 3600 - 1))
    assert plot.layers["calm"].startswith("M90.00 100v-100h")
    assert plot.layers["flagged"].startswith("M90.00 100v-25h")


@pytest.mark.parametrize("records", [100, 5000])
def test_one_wrong_time_neither_squeezes_nor_bends_the_axis(records):
    times = START + np.linspace(0, 86_400, records)
    axis = gathered([0, *times]).axis
    places = [axis.x(time) for time in times]
    assert places[-1] - places[0] > 80
    assert np.allclose(np.diff(places), np.diff(places)[0])
    assert len(axis.ticks()) >= 4
    assert axis.cuts()


def test_ticks_stand_at_round_times():
    ticks = Axis.between(START - 3600, START + 7 * 3600).ticks()
    assert [tick.label for tick in ticks[:3]] == ["23:00", "Jan 12", "01:00"]
    assert [tick.place for tick in ticks] == pytest.approx(np.arange(8) * 12.5)


def test_a_long_connection_is_not_stretched_by_the_short_ones_around_it():
    samples = [{"ts": timestamp(START + at), "duration": d} for at, d in ((0, 7200), (9e4, 1))]
    plot = pictures.open_connections(samples)
    assert (plot.title, plot.layers["held"].count("M")) == ("Open for 2 h", 1)


def test_an_upload_s_line_adds_up():
    series = {"start": timestamp(START), "step": 64, "connections": [1, 0, 3]}
    upload = {"kind": "upload", "series": series | {"bytes": [1e6, 0, 3e6]}}
    plot = pictures.series(upload, named=False)
    assert plot.title.startswith("4 MB")
    assert re.findall(r"V([\d.]+)", plot.layers["line"]) == ["75.0", "75.0", "0.0"]
