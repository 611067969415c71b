"""Each signal against a plain calculation, on interleaved hosts."""

import math

import numpy as np
import polars as pl
import pytest
from pipeline.signals.unfamiliar import Unfamiliar

from pipeline.detector.embedded import Detector
from pipeline.hsmm import surprises
from pipeline.records.simulator import Office
from pipeline.signals.baselines import PerState, StateChange
from pipeline.signals.order import order_surprise
from pipeline.signals.rhythm import BEACON
from tests.flows import ORDINARY, flows
from tests.office import run

START = ORDINARY["ts"]


def score(checkpoint, records):
    return pl.concat(part.records for part in Detector(checkpoint, frozen=True).process(records))


@pytest.fixture(scope="module")
def hosts(office_model):
    """The modelled rows of each, with every row's place among those of its entity."""
    scored = run(office_model, Office(20, 8), frozen=True)
    placed = scored.with_columns(place=pl.int_range(pl.len()).over("entity"))
    return placed.filter("modelled").partition_by("entity")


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
    first = score(office_model, flows(1)).row(0, named=True)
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


def test_pace_and_fan_out_are_fading_counts(office_model):
    times = START + np.sort(np.random.default_rng(0).uniform(0, 3000, 50))
    ago = np.subtract.outer(times, times)
    paces = score(office_model, flows(50, ts=times))["pace"]
    np.testing.assert_allclose(paces, np.tril(np.exp(-ago / 600)).sum(axis=1), rtol=1e-5)
    probes = flows(50, ts=times, dst_port=range(50), conn_state="S0", dst_bytes=None)
    fan_outs = score(office_model, probes)["fan_out"]
    np.testing.assert_allclose(fan_outs, np.tril(np.exp(-ago / 900)).sum(axis=1), rtol=1e-5)


def test_fan_out_counts_each_channel_once_however_often_it_is_tried(office_model):
    rounds = flows(300, ts=START + np.arange(300) / 100, dst_port=[*range(30)] * 10, dst_bytes=0)
    assert score(office_model, rounds)["fan_out"][-1] == pytest.approx(30, abs=0.01)


def test_answered_connections_and_icmp_errors_are_no_fan_out(office_model):
    errors = flows(50, proto="icmp", src_port=3, dst_port=range(50), dst_bytes=0)
    assert score(office_model, errors)["fan_out"].max() == 0
    assert score(office_model, flows(50, dst_port=range(50)))["fan_out"].max() == 0


@pytest.mark.parametrize("jitter", [0, 0.2, 0.5])
def test_a_beacon_shows_on_a_server_where_no_two_of_its_records_are_adjacent(office_model, jitter):
    rng = np.random.default_rng(0)
    beats = START + np.cumsum(200 * rng.uniform(1 - jitter, 1 + jitter, 80))
    noise = rng.uniform(START, beats[-1], 8000)
    peers = ["198.51.100.1"] * 80 + [f"192.0.2.{n}" for n in rng.integers(100, size=8000)]
    sent, received = (
        [usual] * 80 + rng.lognormal(np.log(usual), 1, 8000).astype(int).tolist()
        for usual in (700, 5000)
    )
    ends = {"src_ip": peers, "dst_ip": "10.0.0.5"}
    records = flows(8080, ts=[*beats, *noise], src_bytes=sent, dst_bytes=received, **ends).sort(
        "ts"
    )
    scored = score(office_model, records)
    assert scored.filter(pl.col("rhythm") >= BEACON)["peer"].unique().to_list() == ["198.51.100.1"]
    last = scored.filter(peer="198.51.100.1").row(-1, named=True)
    assert last["period"] == pytest.approx(200, rel=0.25)


@pytest.mark.parametrize("stray", [4e9, 0.0, START - 5 * 3600])
def test_a_stray_timestamp_does_not_stop_an_entitys_clock(office_model, stray):
    times = START + np.arange(20.0)
    times[5] = stray
    clocks = score(office_model, flows(20, ts=times))["clock"]
    np.testing.assert_array_equal(clocks[9:], times[9:] + 1)


def test_a_new_state_finds_nothing_unfamiliar_and_hands_that_on_to_no_other():
    trained = Unfamiliar(PerState(np.array([1.0, 0.5])))
    founded = trained.remap_states(
        StateChange(heirs=np.array([0, 1]), new=np.arange(4) >= 2, parents=np.array([0, 1]))
    )
    assert founded.ceilings.values.tolist() == [1.0, 0.5, math.inf, math.inf]
    merged = founded.remap_states(
        StateChange(heirs=np.array([0, 1, 0, 2]), new=np.zeros(3, bool), parents=np.empty(0, int))
    )
    assert merged.ceilings.values.tolist() == [1.0, 0.5, math.inf]
