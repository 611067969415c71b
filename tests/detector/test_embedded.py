import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint, save_checkpoint
from pipeline.detector.policy.threshold import STRANGEST
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.score import METRICS, SCORES
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts
from pipeline.records.simulator import DAY, Office, spread
from tests.flows import flows, kdd_rows
from tests.office import WEEK, later_weeks


@pytest.fixture(scope="module")
def stream():
    office = Office(20, 10)
    return pl.concat(later_weeks(office, spread(office, WEEK, WEEK + 3 * DAY)))


def process(detector, *batches):
    return pl.concat(part.records for batch in batches for part in detector.process(batch))


def cut(records, rng):
    cuts = np.unique([0, 1, 2, *rng.integers(len(records), size=12), len(records)])
    return [records[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


def with_settings(checkpoint, **settings):
    return checkpoint.adjusted(DetectorSettings(**settings))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("withhold", [True, False])
def test_cutting_batches_elsewhere_changes_nothing(office_model, stream, seed, withhold):
    start = with_settings(office_model, refresh=3000, withhold=withhold)
    whole = process(Detector(start), stream)
    parts = process(Detector(start), *cut(stream, np.random.default_rng(seed)))
    assert whole["model_version"].n_unique() > 5
    assert_frame_equal(parts, whole, check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_saving_and_loading_in_mid_stream_changes_nothing(office_model, stream, seed, tmp_path):
    start = with_settings(office_model, refresh=3000, withhold=bool(seed))
    detector, parts = Detector(start), []
    for batch in cut(stream, np.random.default_rng(seed)):
        parts.append(process(detector, batch))
        save_checkpoint(detector.checkpoint, tmp_path / "model")
        detector = Detector(load_checkpoint(tmp_path / "model"))
    whole = process(Detector(start), stream)
    assert_frame_equal(pl.concat(parts).drop("row"), whole.drop("row"), check_exact=True)


@pytest.mark.parametrize("kind", ["flows", "kdd"])
def test_warm_up_is_training_on_the_first_records(stream, kind):
    records = stream if kind == "flows" else kdd_rows(5000)
    settings = DetectorSettings(warm_up=1500, refresh=1000)
    detector = Detector(settings)
    scored = process(detector, *cut(records, np.random.default_rng(0)))
    assert (detector.counts["warming"], scored["row"][0]) == (1500, 1500)
    expected = process(Detector(train(records[:1500], settings)), records[1500:])
    assert_frame_equal(scored.drop("row"), expected.drop("row"), check_exact=True)


def test_a_small_network_warms_up_in_a_day():
    records = flows(3000, ts=np.arange(3000) * 60.0)
    detector = Detector(DetectorSettings())
    assert len(process(detector, records)) == 3000 - (24 * 60 + 1)


def test_frozen_learns_nothing(office_model, stream):
    detector = Detector(with_settings(office_model, refresh=1000), frozen=True)
    assert process(detector, stream)["model_version"].unique().to_list() == [1]
    assert detector.model.counts == office_model.model.counts


def test_at_its_tightest_the_chain_changes_on_every_record():
    settings = DetectorSettings(refresh=1, withhold=False, half_life_days=float("inf"), hops=1)
    checkpoint = train(kdd_rows(1000), settings)
    scored = process(Detector(checkpoint), kdd_rows(60, seed=1))
    counts = checkpoint.model.counts
    for (source, target), logarithm in scored.select("window", "log_trajectory").rows()[1:]:
        leaving = counts.source == source
        seen = counts.count[leaving & (counts.target == target)].sum()
        assert np.exp(logarithm) == pytest.approx(seen / counts.count[leaving].sum())
        counts += TransitionCounts.of([source], [target])


def test_every_transition_is_learned_or_withheld(office_model, stream):
    detector = Detector(office_model)
    scored = process(detector, stream)
    counts = detector.counts
    steps = scored.filter("modelled")
    assert counts["learned"] + counts["withheld"] == len(steps) - steps["entity"].n_unique()
    assert counts["withheld"] >= counts["flagged"] > 5000


def test_labels_change_no_score(office_model, stream):
    labelled = process(Detector(office_model), stream)
    assert_frame_equal(labelled, process(Detector(office_model), stream.with_columns(label=None)))


@pytest.mark.parametrize("name", SCORES)
def test_every_score_is_finite_and_has_a_threshold(office_model, stream, name):
    start = with_settings(office_model, score=name)
    scored = process(Detector(start, frozen=True), stream)
    assert scored["score"].is_finite().all()
    assert (scored["flagged"] == (scored["score"] > start.model.threshold)).all()
    assert scored["flagged"].any()
    if start.model.calibration.keeps(name, start.model.settings.budget):
        assert scored.filter(stream["label"] == "benign")["flagged"].mean() < 0.05
    else:
        assert (scored["flagged"] == (scored["score"] == STRANGEST[name])).all()


def test_records_of_another_sensor_are_refused(office_model):
    with pytest.raises(RarepathError, match="suricata records, and the model is for zeek"):
        process(Detector(office_model), flows(1, sensor="suricata"))


def test_a_setting_that_shaped_the_model_cannot_change(office_model):
    with pytest.raises(RarepathError, match="trained with hops = 10, not 3"):
        with_settings(office_model, hops=3)


@pytest.mark.parametrize("name", ["default", "metric1"])
def test_leaving_the_metrics_out_changes_nothing_else(office_model, stream, name):
    start = with_settings(office_model, score=name)
    full, bare = (process(Detector(start, metrics=wanted), stream) for wanted in (True, False))
    assert_frame_equal(bare, full.drop(METRICS), check_exact=True)
