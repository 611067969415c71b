"""What holds for every score, finding and alert, on a day when everything happens."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.ranking.findings import findings_of
from pipeline.ranking.weights import NATS
from tests.alerts import scenes
from tests.alerts.scenes import VALIDATOR, latest, standing
from tests.ranking.everything import eventful_day
from tests.ranking.scenes import HOST, STRANGER, calls, met, scene, upload

SCORES = pl.col("score", "flagged", "cause", "^evidence_.*$")


class Day:
    """The day in batches. With `restart`, all state is stored and read back after each."""

    def __init__(self, cuts=(), restart=False):
        records = eventful_day()
        start = scenes.checkpoint().adjusted(DetectorSettings(refresh=5000, table_memory_mb=32))
        detector, alerter = Detector(start, metrics=False), Alerter(AlertSettings())
        batches, self.revisions = [], []
        for begin, end in pairwise([0, *cuts, len(records)]):
            for scored in detector.process(records[begin:end]):
                batches.append(scored)
                self.revisions += alerter.follow(scored, 0.0)
            if restart:
                stored, alerter = alerter.dump(), Alerter(AlertSettings())
                alerter.apply(stored)
                detector = Detector(detector.checkpoint, metrics=False)
        self.revisions += alerter.flush(0.0)
        self.scores = pl.concat(each.records.select(SCORES) for each in batches)
        self.findings = pl.concat(
            each.findings.drop("row") for each in batches if len(each.findings)
        )


@pytest.fixture(scope="module")
def whole():
    return Day()


def test_the_day_has_most_kinds_and_every_revision_follows_the_schema(whole):
    for alert in whole.revisions:
        VALIDATOR.validate(alert)
    assert len({alert["rule"]["name"] for alert in whole.revisions}) >= 11


def test_the_terms_of_a_finding_sum_to_its_score(whole):
    findings = findings_of(whole.findings)
    values = pl.col("terms").list.eval(pl.element().struct.field("value"))
    totals = findings.select(values.list.sum()).to_series()
    np.testing.assert_allclose(totals / NATS, findings["score"], atol=0.005)


def test_the_terms_of_an_alert_sum_to_its_score(whole):
    for alert in whole.revisions:
        ours = alert["rarepath"]
        total = sum(term["value"] for term in ours["terms"])
        assert total / NATS == pytest.approx(ours["score"], abs=0.005), alert["message"]
    used = {term["name"] for alert in whole.revisions for term in alert["rarepath"]["terms"]}
    assert {"crowd", "path_search", "stages"} <= used


def test_no_alert_is_below_its_threshold(whole):
    for alert in latest(whole.revisions):
        ours = alert["rarepath"]
        assert "merged_into" in ours or ours["score"] >= ours["threshold"] >= 1, alert["message"]


@pytest.mark.parametrize(
    ("seed", "count", "restart"), [(0, 25, False), (1, 25, False), (2, 6, True)]
)
def test_cuts_and_restarts_change_no_score_finding_or_alert(whole, seed, count, restart):
    cuts = np.random.default_rng(seed).choice(len(eventful_day()), count, replace=False)
    cut = Day(sorted(cuts.tolist()), restart)
    assert_frame_equal(cut.scores, whole.scores, check_exact=True)
    assert_frame_equal(cut.findings, whole.findings, check_exact=True)
    assert standing(cut.revisions) == standing(whole.revisions)


def test_an_excused_finding_is_kept_with_the_terms_that_excuse_it():
    backup = scene(upload(), known=met(uploaded=1e9))
    (finding,) = findings_of(backup.scored().findings).filter(kind="upload").iter_rows(named=True)
    terms = {term["name"]: term["value"] for term in finding["terms"]}
    assert (finding["host"], finding["peer"], finding["port"]) == (HOST, STRANGER, "tcp/443")
    assert terms["seen_before"] < 0 < terms["volume"]
    assert backup.alerts() == []


def test_circumstances_make_no_alert_of_one_ordinary_call():
    """Its peer is new to everybody and has no name, and nobody uses its port."""
    assert scene(calls(1, dst_port=8443)).alerts() == []
