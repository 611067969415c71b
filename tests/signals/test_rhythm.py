"""Rhythm, on series of connections whose period and jitter are known."""

import numpy as np
import polars as pl
import pytest

from pipeline.records.simulator import HOUR
from tests.flows import flows
from tests.relations.contacts import NOW, hosts
from tests.signals.measuring import measured

CLEAR = 20  # nats: half a billion to one for a program


def beats(count, period, jitter=0.0, seed=0):
    gaps = period * np.random.default_rng(seed).uniform(1 - jitter, 1 + jitter, count)
    return NOW + np.cumsum(gaps)


def browsing(rng, count, **columns):
    sent, received = rng.lognormal([[7], [10]], 1, (2, count)).astype(int)
    return flows(count, src_bytes=sent, dst_bytes=received, **columns)


@pytest.mark.parametrize("period", [0.5, 7, 60, 900, 4 * HOUR])
@pytest.mark.parametrize("jitter", [0, 0.5])
def test_a_timer_of_any_period_shows_with_its_period(period, jitter):
    count = int(max(60, HOUR / period))
    calls = flows(count, ts=beats(count, period, jitter), duration=0.1)
    last = measured(calls).row(-1, named=True)
    assert last["rhythm"] > CLEAR * (1 if period < HOUR else 0.5)
    assert last["period"] == pytest.approx(period, rel=0.2 if jitter else 0.01)
    if period > 7:  # Quicker calls run together into beats.
        assert last["jitter"] == pytest.approx(jitter / 2, abs=0.1 if jitter else 0.001)


@pytest.mark.parametrize("seed", range(3))
def test_a_persons_visits_have_next_to_no_rhythm(seed):
    rng = np.random.default_rng(seed)
    visits = browsing(rng, 500, ts=NOW + np.cumsum(rng.lognormal(5, 1.5, 500)))
    assert measured(visits)["rhythm"].max() < CLEAR / 2


def test_a_page_that_polls_for_some_minutes_has_less_rhythm_than_as_many_slow_calls():
    quick, slow = (measured(flows(40, ts=beats(40, gap)))["rhythm"][-1] for gap in (5, 300))
    assert quick < CLEAR < slow


@pytest.mark.parametrize("jitter", [0, 0.2, 0.5])
def test_a_timer_shows_on_a_server_where_no_two_of_its_records_are_adjacent(jitter):
    rng, times = np.random.default_rng(0), beats(80, 200, jitter)
    visitors = rng.choice(hosts(100, "192.0.2"), 4000)
    noise = browsing(rng, 4000, ts=rng.uniform(NOW, times[-1], 4000), src_ip=visitors)
    records = pl.concat([flows(80, ts=times, src_ip="198.51.100.1"), noise]).sort("ts")
    found = measured(records.with_columns(dst_ip=pl.lit("10.0.0.5")))
    assert set(records.filter(found["rhythm"] > CLEAR)["src_ip"]) == {"198.51.100.1"}


def test_connections_that_are_logged_late_do_not_break_a_rhythm():
    times = beats(80, 200)
    held_open = flows(80, ts=times - 2 * HOUR, duration=2.0 * HOUR, src_port=range(2000, 2080))
    logged = pl.concat([held_open, flows(80, ts=times)]).sort(pl.col("ts") + pl.col("duration"))
    assert measured(logged)["rhythm"][-1] > CLEAR


def test_a_night_without_calls_changes_neither_the_rhythm_much_nor_the_period():
    times = beats(100, 300)
    times[50:] += 14 * HOUR
    found = measured(flows(100, ts=times))
    assert found["rhythm"][52] > found["rhythm"][49] / 2
    assert found["period"][-1] == pytest.approx(300, rel=0.01)


def test_a_timer_that_rotates_its_addresses_is_one_stream():
    peers = np.random.default_rng(0).choice(hosts(30, "192.0.2"), 60)
    found = measured(flows(60, ts=beats(60, 300, 0.2), dst_ip=peers))
    clear = found.filter(pl.col("rhythm") > CLEAR)
    assert len(clear) > 20
    assert clear["rotates"].all()
    assert clear["stream"].n_unique() == 1


def test_slots_count_the_time_for_which_calls_went_on_and_not_the_calls():
    def slots(times):
        sizes = browsing(np.random.default_rng(0), len(times), ts=times)
        return measured(sizes)["slots"][-1]

    assert slots(beats(240, 60)) == pytest.approx(24, rel=0.1)
    assert slots(beats(1440, 10)) == pytest.approx(24, rel=0.1)
    assert slots(np.append(beats(60, 60), beats(60, 60) + 2 * HOUR)) == pytest.approx(13, rel=0.1)
