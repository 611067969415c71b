"""The measures of the two papers against plain calculations, on interleaved hosts."""

import math

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.hsmm import surprises
from pipeline.records.simulator import HOUR, Office
from pipeline.signals.baselines import Ceilings, StateChange
from pipeline.signals.order import order_surprise
from tests.flows import ORDINARY, flows
from tests.office import run
from tests.signals.measuring import faded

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


def test_repeats_are_a_fading_count_of_the_connections_that_fit_no_state(office_model):
    times = START + np.sort(np.random.default_rng(0).uniform(0, 9000, 30))
    odd = {"proto": "udp", "dst_port": 7777, "service": None, "dst_bytes": 9_000_000}
    scored = score(office_model, flows(30, ts=times, **odd))
    assert scored["distance"].min() > office_model.model.phi
    np.testing.assert_allclose(scored["repeats"], faded(times, 1, HOUR), rtol=1e-5)


@pytest.mark.parametrize("stray", [4e9, 0.0, START - 5 * 3600])
def test_a_stray_timestamp_does_not_stop_an_entitys_clock(office_model, stray):
    times = START + np.arange(20.0)
    times[5] = stray
    clocks = score(office_model, flows(20, ts=times))["clock"]
    np.testing.assert_array_equal(clocks[9:], times[9:] + 1)


def test_a_new_state_finds_nothing_unfamiliar_and_hands_that_on_to_no_other():
    trained = Ceilings(unfamiliar=np.array([1.0, 0.5]))
    founded = trained.remapped(
        StateChange(heirs=np.array([0, 1]), new=np.arange(4) >= 2, parents=np.array([0, 1]))
    )
    assert founded.unfamiliar.tolist() == [1.0, 0.5, math.inf, math.inf]
    merged = founded.remapped(
        StateChange(heirs=np.array([0, 1, 0, 2]), new=np.zeros(3, bool), parents=np.empty(0, int))
    )
    assert merged.unfamiliar.tolist() == [1.0, 0.5, math.inf]


def test_one_attack_in_training_does_not_set_the_ceiling_of_its_state():
    """Every half hour of a day has a streak of 10, and one has a streak of 5,000."""
    dwell = np.full(48, 10.0)
    dwell[7] = 5000
    measured = pl.DataFrame({"context": 0, "spell": range(48), "dwell": dwell})
    ceilings = Ceilings.fit(measured.with_columns(unfamiliar=0.0, order=0.0), contexts=1)
    assert 10 <= ceilings.dwell[0] < 100
