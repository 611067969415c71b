import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from pipeline.study.ranking import Truth


def recall_within(attack, scores, rate):
    false, true, _ = roc_curve(attack, scores, drop_intermediate=False)
    return true[false <= rate].max()


@pytest.mark.parametrize("seed", range(12))
def test_every_measure_equals_scikit_learns(seed):
    random = np.random.default_rng(seed)
    names = ["benign", "benign", "benign", "smurf", "neptune", "beacon", None]
    labels = random.choice(np.array(names), random.integers(50, 4000))
    # Few decimals make many ties.
    scores = (random.normal(size=len(labels)) + (labels == "smurf")).round(seed % 3)
    found = Truth(pl.Series(labels.tolist())).rank(scores)

    benign = labels == "benign"
    members = {"DoS": (labels == "smurf") | (labels == "neptune"), "beacon": labels == "beacon"}
    everything = members["DoS"] | members["beacon"]
    assert set(found.families) == set(members)
    for ranking, attack in (
        (found, everything),
        *((found.families[f], members[f]) for f in members),
    ):
        judged = attack[benign | attack], scores[benign | attack]
        assert ranking.auc == pytest.approx(roc_auc_score(*judged))
        rates = {"0.1%": 0.001, "1%": 0.01, "5%": 0.05}
        assert ranking.recall == pytest.approx({r: recall_within(*judged, rates[r]) for r in rates})
        if ranking is found:
            assert found.average_precision == pytest.approx(average_precision_score(*judged))


def test_a_constant_score_is_chance_and_catches_nothing():
    found = Truth(pl.Series(["benign"] * 3 + ["scan"])).rank([np.inf] * 4)
    assert (found.auc, found.average_precision, found.recall["5%"]) == (0.5, 0.25, 0)


def test_the_largest_family_comes_first():
    truth = Truth(pl.Series(["a", "z", "z", "benign", "nmap"]))
    assert list(truth.rank(range(5)).families) == ["z", "Probe", "a"]
