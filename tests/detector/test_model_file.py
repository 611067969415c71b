import io
import json
import os
import pickle
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model.archive import FORMAT
from pipeline.detector.model_file import check_replaceable, load_checkpoint, save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.tracker import Tracker
from pipeline.errors import RarepathError
from pipeline.records.schema import FLOW_SCHEMA
from pipeline.records.simulator import Office
from tests.detector.saved import KEPT, SAMPLES, go_on
from tests.office import run, trained


@pytest.fixture
def path(office_model, tmp_path):
    save_checkpoint(office_model, tmp_path / "model")
    return tmp_path / "model"


def rewritten(path, **members):
    buffer = io.BytesIO()
    np.savez(buffer, **(dict(np.load(path)) | members))
    path.write_bytes(buffer.getvalue())
    return path


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.model")), ids=lambda path: path.name)
@pytest.mark.parametrize("saved_again", [False, True])
def test_the_sample_of_every_format_goes_on_where_it_stopped(sample, saved_again, tmp_path):
    checkpoint, alerter = load_checkpoint(sample), Alerter(AlertSettings())
    alerter.apply(checkpoint.position.alerts)
    if saved_again:
        kept = Detector(checkpoint).checkpoint.kept(checkpoint.model.settings, alerter.dump())
        save_checkpoint(kept, tmp_path / "model")
        checkpoint, alerter = load_checkpoint(tmp_path / "model"), Alerter(AlertSettings())
        alerter.apply(checkpoint.position.alerts)
    expected = pl.read_parquet(sample.with_suffix(".parquet"))
    rest = expected.select(name for name in FLOW_SCHEMA if name in expected)
    scored, alert = go_on(Detector(checkpoint), alerter, rest)
    assert_frame_equal(scored.select(KEPT), expected.select(KEPT), abs_tol=0.02)
    guesses = expected["label"] == "guessing"
    attack = (frame.filter(guesses).select("pace") for frame in (scored, expected))
    assert_frame_equal(*attack, rel_tol=0.01)
    # The alert that was open goes on under its id, and counts the records from before the stop.
    episode = expected.filter(label="guessing")["episode"][0]
    assert alert["rarepath"]["alert_id"] == f"{episode:016x}"
    assert alert["rarepath"]["count"] == pytest.approx(expected["count"][0], rel=0.02)
    assert alert["rarepath"]["count"] > scored["flagged"].sum() + 100
    assert "SSH password guessing" in alert["message"]


def test_every_format_has_a_sample():
    assert {int(sample.stem) for sample in SAMPLES.glob("*.model")} == set(range(1, FORMAT + 1))


def test_the_ceilings_of_earlier_formats_are_kept():
    def stored(format, *keys):
        with np.load(SAMPLES / f"{format}.model") as archive:
            content = json.loads(archive["index"].tobytes())["content"]["model"]
            return archive[reduce(getitem, keys, content)["member"]]

    first, second = (load_checkpoint(SAMPLES / f"{n}.model").model.ceilings for n in (1, 2))
    np.testing.assert_array_equal(first.dwell, stored(1, "norms", "ceilings", "dwell"))
    np.testing.assert_array_equal(
        second.dwell, stored(2, "baseline", "signals", "dwell", "ceilings", "values")
    )


def test_a_newer_format_is_refused(path, office_model):
    index = np.frombuffer(json.dumps({"format": FORMAT + 1}).encode(), np.uint8)
    with pytest.raises(RarepathError, match=rf"has format {FORMAT + 1}.*upgrade rarepath"):
        load_checkpoint(rewritten(path, index=index))
    with pytest.raises(RarepathError, match=r"stored in format 99.*upgrade rarepath"):
        Tracker(office_model.model).apply(np.uint32([0, 99]).tobytes())


def test_entities_of_a_model_with_other_hops_are_refused():
    checkpoint = load_checkpoint(SAMPLES / "1.model")
    other = replace(checkpoint.model, settings=DetectorSettings(hops=4))
    for stored in (checkpoint, Detector(checkpoint).checkpoint):
        with pytest.raises(RarepathError, match="another number of hops"):
            Tracker(other).apply(stored.position.entities)


def test_a_pickle_is_never_loaded(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "sprung",)

    rewritten(path, array0=np.array([Trap()], object))
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    for file in (path, tmp_path / "pickle"):
        with pytest.raises(RarepathError, match="not a rarepath model"):
            load_checkpoint(file)
    assert not (tmp_path / "sprung").exists()


def test_a_damaged_file_is_refused_or_unchanged(path, office_model):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    places = [*rng.integers(len(whole), size=20), *rng.integers(-9000, 0, size=40)]
    for place in places:
        flipped = bytearray(whole)
        flipped[place] ^= 0x55
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            try:
                assert load_checkpoint(path).model.counts == office_model.model.counts
            except RarepathError:
                refused += 1
    assert refused > 80


def test_a_failed_write_leaves_the_old_file(path, office_model, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RarepathError, match="No space left"):
        save_checkpoint(Detector(office_model).checkpoint, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_only_a_model_may_be_replaced(path):
    check_replaceable(path)
    path.write_text("someone's log")
    with pytest.raises(RarepathError, match="is no model"):
        check_replaceable(path)


def test_a_succeeding_model_scores_the_same_under_new_ids(office_model):
    live = trained(5).model
    successor = office_model.succeeding(live)
    assert successor.model.version == live.version + 1
    assert successor.model.contexts.ids.min() >= live.next_state
    assert (successor.model.rows(live.contexts.ids) == -1).all()
    before, after = (run(start, Office(20, 12)) for start in (office_model, successor))
    assert_frame_equal(before.select("score", "flagged"), after.select("score", "flagged"))
