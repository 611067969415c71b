"""The papers' measures against plain calculations, and what each of their terms is for."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.hsmm import surprises
from pipeline.records.simulator import DAY, HOUR, Attack, Office
from pipeline.signals.baselines import Ceilings, StateChange
from pipeline.signals.order import order_surprise
from tests.flows import ORDINARY, flows, kdd_rows
from tests.office import WEEK, run


def scored(checkpoint, records):
    return pl.concat(part.records for part in Detector(checkpoint, frozen=True).process(records))


@pytest.fixture(scope="module")
def hosts(office_model):
    """The modelled rows of each, with every row's place among those of its entity."""
    records = run(office_model, Office(20, 8), frozen=True)
    placed = records.with_columns(place=pl.int_range(pl.len()).over("entity"))
    return placed.filter("modelled").partition_by("entity")


@pytest.fixture(scope="module")
def row_model():
    return train(kdd_rows(6000), DetectorSettings())


def test_windows_numbers_and_dwell_are_per_entity(hosts):
    assert len(hosts) > 20
    for host in hosts:
        states = [-1] * 10 + host["state"].to_list()
        assert host["window"].to_list() == [states[i : i + 11] for i in range(len(host))]
        assert host["number"].equals(host["place"])
        dwell = pl.int_range(1, pl.len() + 1).over(pl.col("state").rle_id())
        assert host["dwell"].to_list() == host.select(dwell).to_series().to_list()


def test_entropy_is_the_mean_surprise_over_the_window(hosts, office_model):
    durations = office_model.model.durations
    for host in hosts:
        each = pl.Series(surprises(durations.hsmm, durations.symbols(host["state"].to_numpy()))[0])
        expected = each.rolling_mean(11, min_samples=1)
        np.testing.assert_allclose(host["entropy"], expected, rtol=1e-4, atol=1e-5)


def test_the_trajectory_probability_is_the_product_of_its_hops(hosts, office_model):
    counts = office_model.model.counts
    seen = {(s, t): n for s, t, n in zip(counts.source, counts.target, counts.count, strict=True)}
    for window, logarithm in hosts[0].select("window", "log_trajectory").rows():
        hops = [(s, t) for s, t in zip(window, window[1:], strict=False) if s >= 0]  # noqa: RUF007
        product = math.prod(
            seen.get(h, 0) / counts.count[counts.source == h[0]].sum() for h in hops
        )
        assert math.exp(logarithm) == pytest.approx(product, rel=1e-9, abs=0)


def test_a_new_host_is_scored_at_once_with_neutral_paths(office_model):
    first = scored(office_model, flows(1)).row(0, named=True)
    assert (first["log_metric1"], first["metric2"], first["order"]) == (0, 1, 0)
    assert 0 < first["score"] < office_model.model.threshold


def test_order_by_hand():
    hops = np.float32([[9, 1, 2], [-1, 9, 3], [2, -4, 9]])
    windows = {
        (0, 1, 2, 0): 6,  # every hop is odd
        (2, 1, 2, 0): 5,  # the stretch stops short of the ordinary hop
        (0, 2, 1, 0): 0,  # the last hop is ordinary
        (0, 2, 0, 2): 4,  # a repeated hop counts once
        (1, 1, 1, 2): 3,  # staying counts for nothing
        (-1, -1, 0, 1): 1,
    }
    assert order_surprise(np.int32(list(windows)), hops).tolist() == list(windows.values())


def test_repeats_are_a_fading_count_of_what_fits_no_state(office_model):
    times = ORDINARY["ts"] + np.sort(np.random.default_rng(0).uniform(0, 3 * HOUR, 50))
    unfit = flows(50, ts=times, dst_port=7000, service="odd", src_bytes=10**7)
    expected = np.tril(np.exp(-np.subtract.outer(times, times) / HOUR)).sum(axis=1)
    np.testing.assert_allclose(scored(office_model, unfit)["repeats"], expected, rtol=1e-4)


def test_a_streak_in_two_stretches_of_training_sets_no_ceiling_but_one_in_three_does():
    def ceiling(stretches):
        dwell = [500.0] * stretches + [2.0] * (24 - stretches)
        measured = pl.DataFrame(
            {"half_hour": range(24), "context": 0, "dwell": dwell, "order": 0.0}
        )
        return Ceilings.fit(measured, 1).dwell[0]

    assert ceiling(2) < 20
    assert ceiling(3) == 500


def test_a_new_state_starts_from_its_parents_ceiling_and_a_merged_one_keeps_the_highest():
    change = StateChange(np.array([0, 1, 0]), new=np.arange(3) == 2, parents=np.array([1]))
    assert Ceilings(np.array([3.0, 5.0, 9.0])).remapped(change).dwell.tolist() == [9, 5, 5]


def test_about_one_ordinary_row_in_a_hundred_is_flagged(row_model):
    assert 0.003 < scored(row_model, kdd_rows(6000, seed=1))["flagged"].mean() < 0.02


def test_a_row_unlike_any_state_is_novel(row_model):
    (row,) = scored(row_model, kdd_rows(1).with_columns(count=511.0)).to_dicts()
    assert (row["flagged"], row["cause"]) == (True, "novel")


def test_an_ordinary_row_that_is_repeated_without_end_is_a_streak(row_model):
    rows = scored(row_model, kdd_rows(1)[[0] * 500])
    assert not rows["flagged"][:3].any()
    assert rows[-1]["flagged", "cause"].row(0) == (True, "streak")


def test_of_two_equally_odd_rows_the_one_that_failed_scores_higher():
    rows = kdd_rows(6000).with_columns(flag=pl.Series(["SF", "REJ"] * 3000))
    records = scored(train(rows, DetectorSettings()), rows[:1000])
    worked, failed = (records.filter(flag=flag)["score"].mean() for flag in ("SF", "REJ"))
    assert failed > 1.3 * worked


def test_oddness_gives_an_alert_only_once_the_model_has_seen_enough(office_model):
    """No behaviour explains this connection, since it is short, single and has no payload."""
    empty = {"src_bytes": 0, "dst_bytes": 0, "dst_packets": 0, "conn_state": "OTH"}
    odd = flows(1, proto="gre", service="odd", dst_port=9, src_packets=10**9, **empty)

    def flagged(days):
        model = replace(office_model.model, age=days * DAY)
        return scored(replace(office_model, model=model), odd)["flagged", "cause"].row(0)

    assert flagged(28) == (True, "novel")
    assert not flagged(0.5)[0]


def test_ordinary_sessions_out_of_order_are_flagged_as_that_and_on_that_host_alone(office_model):
    office = Office(20, 8)
    records = run(office_model, office, [Attack("order", WEEK + 10 * HOUR, host=4)])
    flagged = records.filter("flagged", cause="order")
    assert flagged["host"].unique().to_list() == [office.address(4)]
    assert (flagged["label"] == "order").mean() > 0.8


def test_an_odd_state_raises_an_upload(office_model):
    upload, settings = flows(1, src_bytes=10**8), DetectorSettings(ignore="odd_state")
    blind = replace(office_model, model=replace(office_model.model, settings=settings))
    with_it, without = (scored(c, upload)["evidence_upload"][0] for c in (office_model, blind))
    assert with_it > without + 0.05
