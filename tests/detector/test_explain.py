import math

import polars as pl
import pytest
from pipeline.detector.evidence import EVIDENCE

from pipeline.detector.explain import describe_state, explain
from pipeline.detector.settings import DetectorSettings
from tests.alerts import scenes


def peak(label):
    batch = scenes.scored()
    record = batch.records.filter(scenes.traffic()["label"] == label).top_k(1, by="score")
    return record.row(0, named=True), explain(batch.model, record)[0]


def test_shares_are_each_signals_part_of_the_score():
    record, why = peak("beacon")
    shares = {signal["name"]: signal["share"] for signal in why["signals"]}
    assert next(iter(shares)) == "rhythm"
    for name, share in shares.items():
        assert share == pytest.approx(record[f"evidence_{name}"] / record["score"], abs=0.001)


def test_an_upload_differs_in_what_was_sent():
    _, why = peak("exfiltration")
    values = {feature["name"]: feature["value"] for feature in why["features"]}
    assert values["src_bytes"].endswith(" MB")


def test_an_ordinary_connection_differs_in_nothing():
    batch = scenes.scored()
    ordinary = batch.records.filter(dst_port=123).bottom_k(1, by="distance")
    assert explain(batch.model, ordinary)[0]["features"] == []


def test_only_the_signals_that_flag_a_record_are_listed():
    record, why = peak("exfiltration")
    flagging = {n for n in EVIDENCE if record[f"evidence_{n}"] > 1}
    assert {signal["name"] for signal in why["signals"]} == flagging
    assert any(0.1 < record[f"evidence_{n}"] <= 1 for n in EVIDENCE)


@pytest.mark.parametrize("label", ["order", "beacon", "exfiltration", "scan"])
def test_the_path_of_states_is_shown_only_where_it_explains(label):
    assert bool(peak(label)[1]["path"]["observed"]) == (label == "order")


def by_path_score(batch):
    return batch.model.adjusted(DetectorSettings(score="metric1"))


def test_the_paths_agree_with_the_scorer_and_share_their_ends():
    batch = scenes.scored()
    records = batch.records.filter(pl.col("log_trajectory").is_finite(), pl.col("number") > 20)[:20]
    for record, why in zip(records.to_dicts(), explain(by_path_score(batch), records), strict=True):
        observed, best = why["path"]["observed"], why["path"]["most_probable"]
        assert [step["state"] for step in observed] == record["window"]
        assert [best[end]["state"] for end in (0, -1)] == [record["window"][e] for e in (0, -1)]
        for steps, metric in ((observed, "log_trajectory"), (best, "log_metric1")):
            logarithm = sum(math.log(step["probability"]) for step in steps[1:])
            assert logarithm == pytest.approx(record[metric], abs=0.05)


def test_an_entitys_first_record_has_no_hop():
    batch = scenes.scored()
    (why,) = explain(by_path_score(batch), batch.records.filter(number=0)[0])
    assert len(why["path"]["observed"]) == 1
    assert why["path"]["most_probable"] == []


def test_a_state_is_described_as_its_traffic():
    batch = scenes.scored()
    state = batch.records.filter(dst_port=123)["state"].mode()[0]
    assert describe_state(batch.model, state) == "udp/123 SF, about 48 B out, 48 B in"
