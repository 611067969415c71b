"""Both halves of safe learning, on weeks of the simulated office."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.learning.learner import Learner
from pipeline.detector.policy.threshold import ODDNESS, ROWS_A_DAY, Calibration
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.markov import TransitionCounts
from pipeline.records.simulator import DAY, HOUR, NEW_APP, NEW_APP_PORT, Attack, Office, simulate
from tests.flows import ORDINARY, flows
from tests.marks import long
from tests.office import WEEK, alerts_each_day, later_weeks, run, scored


@pytest.fixture(scope="module")
def model(office_model):
    return office_model.adjusted(DetectorSettings(refresh=3000))


def flagged_days(records, **where):
    return sorted(records.filter("flagged", **where)["day"].unique())


def daily_calls(host, days, **columns):
    """Three calls a day to an outside server of the host's own, on a port that nobody uses."""
    office = Office(20, 7)
    hours = np.sort(np.random.default_rng(host).uniform(8, 18, (len(days), 3)))
    times = (DAY * np.array(days)[:, None] + HOUR * hours).ravel()
    ends = {"src_ip": office.address(host), "dst_ip": f"203.0.113.{host}", "dst_port": 7000}
    return flows(len(times), ts=office.start + times, **ends | columns)


def scores_of(checkpoint, records, **options):
    """With a new version of the model after each day's calls."""
    detector = Detector(checkpoint.adjusted(DetectorSettings(refresh=3)), **options)
    return next(scored(detector, [records.sort("ts")]))


def test_a_new_application_stops_being_new_for_its_host_alone(model):
    calls = pl.concat([daily_calls(1, range(7, 28)), daily_calls(2, [27])])
    first, second = scores_of(model, calls).partition_by("host")
    early, late = first["evidence_new_peer"][:3].max(), first["evidence_new_peer"][-3:].max()
    assert late < early / 4
    assert second["evidence_new_peer"].max() > 0.7 * early
    assert not first["flagged"][-21:].any()


def test_frozen_it_stays_new_for_ever(model):
    scores = scores_of(model, daily_calls(1, range(7, 28)), frozen=True)["evidence_new_peer"]
    assert scores[-3:].max() >= scores[:3].max() > 0.2


def test_what_many_hosts_have_begun_becomes_a_state_for_all(model):
    office = Office(20, 26)
    events = [Attack(NEW_APP, WEEK, host) for host in range(4)] + [Attack(NEW_APP, 3 * WEEK, 9)]
    late = run(model, office, events).filter(dst_port=NEW_APP_PORT, host=office.address(9))
    assert (late["state"] >= model.model.next_state).mean() > 0.9
    assert late["flagged"].mean() < 0.02


@pytest.mark.parametrize("kind", ["flood", "scan", "guessing"])
def test_an_attack_does_not_become_normal_by_coming_back(model, kind):
    seconds = {"flood": 200, "scan": 300, "guessing": 1200}[kind]
    starts = np.arange(7, 21) * DAY + 10 * HOUR
    attacks = [Attack(kind, start, host, seconds) for start in starts for host in range(4)]
    records = run(model, Office(20, 21), attacks).filter(label=kind)
    as_attack = pl.col("flagged") & (pl.col("cause") != "lateral")  # a first hop is first only once
    shares = records.group_by("day").agg(as_attack.mean()).sort("day")["flagged"]
    assert shares.min() > 0.7
    assert shares[-1] > shares[0] - 0.03


@pytest.mark.parametrize("kind", ["scan", "guessing"])
def test_an_attack_does_not_become_normal_by_lasting(model, kind):
    batches = later_weeks(
        Office(20, 12 if kind == "guessing" else 8), [Attack(kind, WEEK, duration=math.inf)]
    )
    for batch in scored(Detector(model.adjusted(DetectorSettings(refresh=20_000))), batches):
        last = batch.filter(label=kind)
    assert last["flagged"].mean() > 0.95


def test_a_beacon_alerts_for_as_long_as_it_goes_on(model):
    records = run(model, Office(20, 20), [Attack("beacon", WEEK + HOUR, duration=math.inf)])
    assert flagged_days(records, label="beacon") == list(range(7, 20))


def test_a_habit_does_not_cover_something_worse_on_the_same_port(model):
    worse = daily_calls(1, [28], src_bytes=10**9)[0]
    flagged = scores_of(model, pl.concat([daily_calls(1, range(7, 28)), worse]))["flagged"]
    assert flagged[-7:].to_list() == [False] * 6 + [True]


def test_a_daily_upload_is_never_excused(model):
    uploads = flows(9, ts=ORDINARY["ts"] + DAY * np.arange(9), src_bytes=3 * 10**8)
    assert next(scored(Detector(model), [uploads]))["flagged"].all()


def test_a_beacon_that_returns_after_a_week_is_flagged_as_soon_as_at_first(model):
    beats = ORDINARY["ts"] + 137 * np.arange(200)
    records = flows(400, ts=[*beats, *(beats + 8 * DAY)], src_bytes=900, dst_bytes=4000)
    flagged = next(scored(Detector(model), [records]))["flagged"]
    assert flagged[200:].mean() >= flagged[:200].mean() > 0.8


def test_a_small_network_grows_up_without_waiting_for_refresh():
    young = train(pl.concat(simulate(Office(3, 1))), DetectorSettings())
    detector = Detector(young)
    records = next(scored(detector, [pl.concat(later_weeks(Office(3, 21)))]))
    assert len(records) < young.model.settings.refresh
    assert young.model.young
    assert not detector.model.young


def test_the_chain_learns_nothing_from_a_flagged_flood(model):
    flood = [Attack("flood", WEEK + 10 * HOUR)]
    gained = {}
    for withhold in (True, False):
        detector = Detector(model.adjusted(DetectorSettings(withhold=withhold)))
        records = pl.concat(scored(detector, later_weeks(Office(20, 10), flood)))
        state = records.filter(label="flood")["state"].mode()[0]
        before, after = (
            m.chain.edge_count([state], [state])[0] for m in (model.model, detector.model)
        )
        gained[withhold] = after - before
    assert gained[False] > 3000
    assert gained[True] < gained[False] / 5


@pytest.mark.parametrize(("hosts", "founded"), [(1, False), (2, False), (3, True)])
def test_it_takes_three_hosts_to_found_a_state(model, hosts, founded):
    """The same number of odd connections in each case, at no steady pace, for five days."""
    count, office = 3000, Office(20, 7)
    times = office.start + WEEK + np.sort(np.random.default_rng(0).uniform(0, 5 * DAY, count))
    sources = [office.address(n % hosts) for n in range(count)]
    odd = {"dst_port": 7000, "service": "odd", "src_bytes": 20, "dst_bytes": 90_000}
    detector = Detector(model)
    next(scored(detector, [flows(count, ts=times, src_ip=sources, dst_ip="10.0.0.12", **odd)]))
    assert (detector.model.next_state > model.model.next_state) == founded


def test_a_larger_budget_lowers_the_threshold_of_a_selected_score():
    calibration = Calibration({"distance": np.arange(100.0, 0, -1)}, days=2.0)
    thresholds = [calibration.threshold("distance", budget) for budget in (0, 10, 50, 1000)]
    assert thresholds == [100, 90, 50, 1]


def test_on_rows_with_no_time_the_budget_is_a_share_of_them():
    peaks = np.linspace(3, 1, 1000)
    assert np.sum(peaks > Calibration({ODDNESS: peaks}, 10_000 / ROWS_A_DAY).row_nats(10)) == 100


def test_counts_halve_in_a_half_life_of_event_time(model):
    detector = Detector(model.adjusted(DetectorSettings(half_life_days=7)))
    for _ in scored(detector, later_weeks(Office(20, 21))):
        pass
    assert (detector.model.age - model.model.age) / DAY == pytest.approx(14, abs=3)
    # Three equal weeks, faded by two half-lives, by one and a half and by a half, on average.
    assert detector.model.counts.total / model.model.counts.total == pytest.approx(1.3, abs=0.2)


def test_a_timestamp_from_the_future_neither_ages_nor_fades_the_model(model):
    batch = pl.concat(later_weeks(Office(20, 10)))
    stray = batch.with_columns(
        ts=pl.when(pl.int_range(pl.len()) % 50 == 0).then(4e9).otherwise("ts")
    )
    models, totals = [], []
    for records in (batch, stray):
        detector = Detector(model)
        next(scored(detector, [records]))
        models.append(detector.model)
        totals.append(
            detector.model.counts.total + detector.checkpoint.position.round.transitions.total
        )
    assert models[1].age == pytest.approx(models[0].age, abs=DAY)
    assert totals[1] == pytest.approx(totals[0], rel=0.03)


def test_states_are_bounded_and_merged_states_keep_their_counts(model):
    states = len(model.model.contexts)
    bounded = replace(model.pcstream.parameters, max_contexts=states - 10)
    start = replace(model, pcstream=replace(model.pcstream, parameters=bounded))
    detector = Detector(start.adjusted(DetectorSettings(half_life_days=math.inf, refresh=5000)))
    next(scored(detector, [pl.concat(later_weeks(Office(20, 10)))[:5000]]))
    after = detector.model
    assert len(after.contexts) == states - 10
    assert set(after.chain.states) <= set(after.contexts.ids)
    counted = after.counts + detector.checkpoint.position.round.transitions
    assert counted.total == model.model.counts.total + detector.counts["learned"]


def test_counts_under_unknown_states_are_dropped(model):
    version = Learner(model).learn(TransitionCounts.of([10**6], [0]), [])
    assert (version.version, version.counts) == (2, model.model.counts)


def test_a_new_hsmm_is_trained_on_a_schedule_and_resets_the_filters(model):
    detector = Detector(model.adjusted(DetectorSettings(refresh=20_000)))
    records = pl.concat(scored(detector, later_weeks(Office(250, 17))))
    version = detector.model.durations.version
    assert version > 1
    firsts = records.filter(pl.col("model_version") >= version).unique("entity", keep="first")
    assert firsts["number"].median() > 100
    assert (firsts["duration_surprise"] == 0).all()


@pytest.mark.parametrize("hosts", [50, *(pytest.param(n, marks=long) for n in (140, 1400))])
def test_from_a_cold_start_every_day_keeps_the_budget(hosts):
    assert max(alerts_each_day(hosts, seed=5).values(), default=0) <= DetectorSettings().budget
