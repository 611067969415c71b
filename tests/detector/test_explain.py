import math

import polars as pl
import pytest

from pipeline.detector.explain import describe_state, explain
from pipeline.detector.settings import DetectorSettings
from tests.alerts import scenes


def peak(label):
    """The explanation of the strongest finding in an attack's records."""
    batch, attack = scenes.scored(), scenes.traffic().filter(label=label)
    own = batch.findings.filter(pl.col("id").is_in(attack["id"].implode()))
    return explain(batch.model, own.top_k(1, by="score"))[0]


def as_findings(records, kind):
    return records.with_columns(kind=pl.lit(kind))


def test_an_upload_differs_in_what_was_sent():
    why = peak("exfiltration")
    values = {feature["name"]: feature["value"] for feature in why["features"]}
    assert values["src_bytes"].endswith(" MB")


def test_an_ordinary_connection_differs_in_nothing():
    batch = scenes.scored()
    ordinary = batch.records.filter(dst_port=123).bottom_k(1, by="distance")
    assert explain(batch.model, as_findings(ordinary, "novel"))[0]["features"] == []


def test_a_selected_score_is_named_as_the_reason():
    batch = scenes.scored()
    (why,) = explain(batch.model.adjusted(DetectorSettings(score="metric1")), batch.findings[0])
    assert why["signals"] == [{"name": "metric1", "share": 1.0}]


@pytest.mark.parametrize("label", ["order", "beacon", "exfiltration", "scan"])
def test_the_path_of_states_is_shown_only_where_it_explains(label):
    assert bool(peak(label)["path"]["observed"]) == (label == "order")


def test_the_paths_agree_with_the_scorer_and_share_their_ends():
    batch = scenes.scored()
    records = batch.records.filter(pl.col("log_trajectory").is_finite(), pl.col("number") > 20)[:20]
    explained = explain(batch.model, as_findings(records, "order"))
    for record, why in zip(records.to_dicts(), explained, strict=True):
        observed, best = why["path"]["observed"], why["path"]["most_probable"]
        assert [step["state"] for step in observed] == record["window"]
        assert [best[end]["state"] for end in (0, -1)] == [record["window"][e] for e in (0, -1)]
        for steps, metric in ((observed, "log_trajectory"), (best, "log_metric1")):
            logarithm = sum(math.log(step["probability"]) for step in steps[1:])
            assert logarithm == pytest.approx(record[metric], abs=0.05)


def test_an_entitys_first_record_has_no_hop():
    batch = scenes.scored()
    (why,) = explain(batch.model, as_findings(batch.records.filter(number=0)[0], "order"))
    assert len(why["path"]["observed"]) == 1
    assert why["path"]["most_probable"] == []


def test_a_state_is_described_as_its_traffic():
    batch = scenes.scored()
    state = batch.records.filter(dst_port=123)["state"].mode()[0]
    assert describe_state(batch.model, state) == "udp/123 SF, about 48 B out, 48 B in"
