from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline import spool
from pipeline.detector.exclusion import excluded
from pipeline.detector.learning import census, measuring, spooling
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.records.simulator import ATTACKS, DAY, HOUR, Attack, Office, simulate, spread
from tests.flows import flows, kdd_rows
from tests.office import WEEK, first_week, run, trained

OFFICE = Office(20, 12)
LATER = spread(OFFICE, WEEK, 12 * DAY)


def caught(checkpoint):
    return set(run(checkpoint, OFFICE, LATER).filter("flagged")["label"]) - {"benign"}


def test_every_attack_is_flagged_and_benign_traffic_stays_within_the_budget(office_model):
    assert caught(office_model) == set(ATTACKS)
    assert run(office_model, Office(20, 28)).filter("flagged")["episode"].n_unique() <= 21 * 10


def test_the_order_attack_is_lost_without_the_path_signals():
    assert caught(trained(20, ignore=("order", "reach"))) == set(ATTACKS) - {"order"}


def test_attacks_in_the_baseline_are_trimmed_listed_and_still_caught():
    kinds = {"scan": 1, "flood": 2, "guessing": 3}
    dirt = [Attack(kind, host * DAY + 10 * HOUR, host) for kind, host in kinds.items()]
    checkpoint = train(first_week(20, attacks=dirt), DetectorSettings())
    found = {(f.kind, f.entity) for f in checkpoint.model.findings if f.records > 100}
    assert found >= {
        ("scan", f"{OFFICE.address(1)} out"),
        ("flood", f"{OFFICE.address(2)} out"),
        ("flood", f"{OFFICE.address(3)} out"),
    }
    assert caught(checkpoint) == set(ATTACKS)


@pytest.mark.parametrize("kind", ["scan", "flood", "guessing", "exfiltration"])
def test_an_attack_on_two_days_of_the_baseline_does_not_vouch_for_itself(kind):
    dirt = [Attack(kind, day * DAY + 10 * HOUR, 1) for day in (1, 2)]
    assert kind in caught(train(first_week(20, attacks=dirt), DetectorSettings()))


def test_a_beacon_in_the_baseline_is_listed_first_and_can_be_excluded():
    records = first_week(20, attacks=[Attack("beacon", DAY, 4)])
    peer = records.filter(label="beacon")["dst_ip"][0]
    first = next(f for f in train(records, DetectorSettings()).model.findings if f.kind == "beacon")
    assert (first.peer, first.port, first.period) == (peer, 443, pytest.approx(120, rel=0.1))
    assert "beacon" in caught(train(records, DetectorSettings(exclude=peer)))


def test_a_nightly_job_does_not_lift_the_threshold_of_a_short_baseline():
    records = pl.concat(simulate(Office(10, 2)))
    assert train(records, DetectorSettings()).model.threshold < 3.5


def test_a_model_is_young_until_it_has_seen_a_week(office_model):
    assert not office_model.model.young
    assert train(first_week(20)[:8000], DetectorSettings()).model.young


def test_training_is_repeatable_and_blind_to_labels():
    rows = kdd_rows(2000)
    plain, labelled = (
        train(batch, DetectorSettings()).model
        for batch in (rows, rows.with_columns(label=pl.lit("x")))
    )
    assert (plain.counts, plain.threshold) == (labelled.counts, labelled.threshold)


@pytest.mark.parametrize("timed", [True, False])
def test_small_batches_on_disk_give_the_model_of_one_in_memory(timed, monkeypatch):
    scan = [Attack("scan", DAY + 10 * HOUR)]
    records = pl.concat(simulate(Office(5, 2), scan)) if timed else kdd_rows(3000)
    whole = train(records, DetectorSettings()).model
    monkeypatch.setattr(spooling, "SLICE", len(records) // 4 + 1 if timed else 400)
    monkeypatch.setattr(spool, "IN_MEMORY", 0)
    monkeypatch.setattr(census, "MERGED_AT_ONCE", 300)
    cut = train(records.iter_slices(777), DetectorSettings()).model
    assert (whole.trimmed > 1000) == timed
    for name in ("counts", "age", "trimmed"):
        assert getattr(cut, name) == getattr(whole, name), name
    assert cut.baseline.support.tolist() == whole.baseline.support.tolist()
    for name in ("peaks", "signal_peaks"):
        np.testing.assert_equal(*(getattr(model.calibration, name) for model in (cut, whole)))
    # Of the periods that a relation had at its strongest rhythm, any will do.
    ours, theirs = ([replace(f, period=None) for f in m.findings] for m in (cut, whole))
    assert ours == theirs
    ours, theirs = (m.relations.table.drop("period").sort(pl.all()) for m in (cut, whole))
    assert ours.equals(theirs)


def test_a_sample_is_bounded_and_keeps_the_ceiling_of_a_rare_state(monkeypatch):
    monkeypatch.setattr(measuring, "SAMPLED", 1000)
    rare = np.arange(50_000) % 1000 == 0
    records = pl.DataFrame({"context": rare * 1, "key": 0, "clock": 60.0 * np.arange(len(rare))})
    records = records.with_columns(level=1 + pl.col("context") * pl.int_range(pl.len()) / 49_000)
    sample = measuring.Sample(np.bincount(rare))
    for batch in records.iter_slices(7000):
        sample.add(batch)
    training = sample.training()
    assert training.ceilings(pl.col("level")).values.tolist() == [1, 2]
    assert 900 < len(training.records) < 1100
    assert training.records["context"].sum() < 5  # as rare as in all the records


def test_identical_records_train():
    assert len(train(flows(100), DetectorSettings()).model.contexts) == 1


def test_too_few_records_are_refused():
    with pytest.raises(RarepathError, match="at least 100 records, and got 99"):
        train(flows(99), DetectorSettings())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10.0.0.5", [True, False, True]),
        ("2001:db8::/32", [False, True, False]),
        ("1970-01-02..1970-01-03", [False, True, False]),
        ("..1970-01-02T01:00+02:00", [True, False, False]),
        ("10.0.0.0/8@1970-01-02..", [False, False, True]),
    ],
)
def test_exclusion_by_network_and_time(text, expected):
    records = flows(3, ts=[0, DAY, 2 * DAY], src_ip=["10.0.0.5", "2001:db8::1", "10.0.0.5"])
    assert excluded(records, [text]).tolist() == expected


@pytest.mark.parametrize("text", ["nonsense", "10.0.0.5@monday", "2026-02-01..2026-01-01", "@.."])
def test_a_wrong_exclusion_is_refused(text):
    with pytest.raises(RarepathError, match="write"):
        DetectorSettings(exclude=text)
