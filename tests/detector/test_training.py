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
    flagged = run(office_model, Office(20, 28)).filter("flagged")
    assert flagged.n_unique(["entity", "cause", "day"]) <= 21 * 10


def test_the_order_attack_is_lost_without_the_order_of_states():
    assert caught(trained(20, ignore=("order",))) == set(ATTACKS) - {"order"}


def test_attacks_in_the_baseline_are_trimmed_listed_and_still_caught():
    kinds = {"scan": 1, "flood": 2, "guessing": 3}
    dirt = [Attack(kind, host * DAY + 10 * HOUR, host) for kind, host in kinds.items()]
    records = first_week(20, attacks=dirt)
    checkpoint = train(records, DetectorSettings())
    assert {(lead.kind, lead.host) for lead in checkpoint.model.leads} >= {
        ("scan", OFFICE.address(1)),
        ("burst", OFFICE.address(2)),
        ("burst", OFFICE.address(3)),
    }
    assert 0.8 < checkpoint.model.trimmed / (records["label"] != "benign").sum() <= 1
    assert caught(checkpoint) == set(ATTACKS)


@pytest.mark.parametrize("kind", ["scan", "flood", "guessing", "exfiltration"])
def test_an_attack_on_two_days_of_the_baseline_does_not_vouch_for_itself(kind):
    dirt = [Attack(kind, day * DAY + 10 * HOUR, 1) for day in (1, 2)]
    assert kind in caught(train(first_week(20, attacks=dirt), DetectorSettings()))


def test_a_beacon_in_the_baseline_is_listed_first_and_can_be_excluded():
    records = first_week(20, attacks=[Attack("beacon", DAY, 4)])
    peer = records.filter(label="beacon")["dst_ip"][0]
    first = train(records, DetectorSettings()).model.leads[0]
    assert (first.kind, first.host, first.peer) == ("beacon", OFFICE.address(4), peer)
    assert "every 2" in first.message
    without = train(records, DetectorSettings(exclude=peer))
    assert peer not in {lead.peer for lead in without.model.leads}
    assert "beacon" in caught(without)


def test_a_flood_of_rows_is_trimmed_from_its_first_row():
    """It is long enough for every model to learn a state for it, so only its length tells."""
    flood = kdd_rows(1).with_columns(service=pl.lit("ecr_i"), flag=pl.lit("S0"))[[0] * 1500]
    rows = pl.concat([kdd_rows(18_100), flood, kdd_rows(26_900, seed=1)])
    assert train(rows, DetectorSettings()).model.trimmed == 1500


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
    np.testing.assert_equal(cut.calibration.peaks, whole.calibration.peaks)
    assert cut.leads == whole.leads
    ours, theirs = (m.relations.table.sort(pl.all()) for m in (cut, whole))
    assert ours.equals(theirs)


def test_a_small_sample_keeps_the_ceiling_of_a_rare_state(monkeypatch):
    """Twice a day, a job makes seven connections in a row that are like no others."""
    job = np.arange(20_000) % 720 < 7
    unlike = {"dst_port": np.where(job, 873, 443), "src_bytes": np.where(job, 70_000, 700)}
    records = flows(len(job), ts=60.0 * np.arange(len(job)), **unlike)
    monkeypatch.setattr(measuring, "SAMPLED", 500)
    model = train(records, DetectorSettings()).model
    assert sorted(model.ceilings.dwell) == [7, pytest.approx(713, abs=40)]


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
