"""What the report sums and draws, against plain loops and hand calculations."""

import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

from pipeline.web import pictures, timeline, traffic
from pipeline.web.hosts import hosts_concerned
from pipeline.web.leads import Lead
from pipeline.web.plots import Axis
from pipeline.web.traffic import BEATS, Traffic
from pipeline.words import timestamp
from tests.web.leads import START, lead


def flows(times, **columns):
    usual = {"src_ip": "10.0.0.1", "dst_ip": "198.18.0.1", "dst_port": 443, "proto": "tcp"}
    usual |= {"src_bytes": 100, "dst_bytes": 1000, "direction": "outbound"}
    return pl.DataFrame({"ts": np.asarray(times, float)} | usual | columns)


def gathered(records, cuts=1, suspects=()):
    kept = Traffic()
    kept.suspects = list(suspects)
    for part in records.iter_slices(-(-len(records) // cuts)):
        kept.add(part, None)
        kept.settle()
    return kept


@pytest.mark.parametrize("cuts", [1, 7])
def test_sums_are_exact_wherever_batches_are_cut(cuts):
    rng, count = np.random.default_rng(0), 3000
    records = flows(
        START + np.sort(rng.uniform(0, 1e6, count)) - rng.exponential(3e4, count).clip(0, 2e5),
        src_ip=[f"10.0.0.{n}" for n in rng.integers(5, size=count)],
        dst_ip=[f"198.18.0.{n}" for n in rng.integers(9, size=count)],
        src_bytes=rng.integers(1000, size=count),
    )
    kept, rows = gathered(records, cuts), defaultdict(list)
    for row in records.iter_rows(named=True):
        rows[row["src_ip"], row["dst_ip"]].append(row)
    assert len(kept.relations) == len(rows)
    for found in kept.relations.iter_rows(named=True):
        own = sorted(rows[found["client"], found["server"]], key=lambda row: row["ts"])
        assert (found["connections"], found["first"]) == (len(own), own[0]["ts"])
        assert found["sent"] == sum(row["src_bytes"] for row in own)
        assert found["times"] == [row["ts"] for row in own[-BEATS:]]
        assert found["sizes"] == [row["src_bytes"] for row in own[-BEATS:]]
    step, by_host = kept.timeline.step, kept.timeline.hosts
    assert step == 7200  # of an hour there would be over 278 buckets
    expected = Counter((host, ts // step) for host, ts in records["src_ip", "ts"].rows())
    assert {(h, b): n for h, b, n in by_host["host", "bucket", "connections"].rows()} == expected


def test_a_connection_in_several_rows_counts_once():
    records = flows(
        START + np.arange(5),
        dst_ip=["198.18.0.1"] * 3 + ["198.18.0.2"] * 2,
        opens=[True, False, False, True, False],
        duplicate=[False, True, False, False, False],
        open=[False, False, False, True, True],
        src_bytes=[100, 100, 50, 700, 900],
    )
    (host,) = hosts_concerned([Lead(lead(1), 1)], gathered(records)).values()
    assert (host.as_client.connections, host.as_client.sent) == (2, 150 + 900)


def test_memory_is_bounded_and_what_is_suspect_stays(monkeypatch):
    monkeypatch.setattr(traffic, "RELATIONS", 50)
    monkeypatch.setattr(timeline, "HOSTS", 20)
    sources = ["10.9.9.9", "10.9.9.8", *(f"10.0.{n % 4}.{n % 250}" for n in range(1999))]
    records = flows(START + np.arange(2001), src_ip=sources, flagged=np.arange(2001) == 0)
    kept = gathered(records, cuts=10, suspects=["10.9.9.8"])
    assert kept.trimmed
    assert (len(kept.relations), kept.timeline.hosts["host"].n_unique()) == (50, 20)
    assert {"10.9.9.9", "10.9.9.8"} <= set(kept.relations["client"])
    assert "10.9.9.9" in kept.timeline.hosts["host"]
    assert kept.timeline.buckets["connections"].sum() == 2001


@pytest.mark.parametrize("records", [100, 5000])
def test_one_wrong_time_neither_squeezes_nor_bends_the_axis(records):
    times = START + np.linspace(0, 86_400, records)
    axis = gathered(flows([0, *times])).timeline.axis
    places = [axis.x(time) for time in times]
    assert places[-1] - places[0] > 80
    assert np.allclose(np.diff(places), np.diff(places)[0])
    assert len(axis.ticks()) >= 4
    assert axis.cuts()


def test_ticks_stand_at_round_times():
    ticks = Axis.between(START - 3600, START + 7 * 3600).ticks()
    assert [tick.label for tick in ticks[:3]] == ["23:00", "Jan 12", "01:00"]
    assert [tick.place for tick in ticks] == pytest.approx(np.arange(8) * 12.5)


def test_beats_stand_at_their_own_times_on_any_of_the_peers():
    times = START + np.array([0, 100, 200, 400, 500])
    records = flows(times, dst_ip=[f"198.18.0.{n}" for n in (1, 2, 1, 2, 1)])
    other = flows([START + 300], dst_port=80)
    beacon = {"peers": ["198.18.0.1", "198.18.0.2"], "distinct_peers": 2, "ports": ["tcp/443"]}
    plot = pictures.beats(gathered(pl.concat([records, other])), "10.0.0.1", beacon, *times[2::2])
    places = [float(x) for x in re.findall(r"M([\d.]+)", plot.layers["dot"])]
    assert places == pytest.approx((times - START + 10) / 5.2, abs=0.01)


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
