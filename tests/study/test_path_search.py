from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.markov import Chain, TransitionCounts
from pipeline.study.path_search import detection
from pipeline.study.path_search.searches import efforts, uncertain
from pipeline.study.path_search.stream import Stream


@pytest.fixture
def stream():
    random = np.random.default_rng(1)
    test = {
        "label": random.choice(["benign", "smurf"], 200),
        "state": random.integers(5, size=200),
        "distance": random.random(200),
    }
    return Stream(random.integers(5, size=60), pl.DataFrame(test))


@pytest.mark.parametrize("learning", [False, True])
def test_a_transition_is_scored_before_it_is_counted(stream, monkeypatch, learning):
    monkeypatch.setattr(detection, "REFRESH", 1)
    counts, scores = Counter(pairwise(stream.train)), [-1.0]
    for hop in pairwise(stream.test["state"]):
        scores.append(-counts[hop] / counts.total())
        counts[hop] += learning
    found = detection.rankings(stream, hops=3, learning=learning)["edge_rarity"]
    assert found.auc == pytest.approx(roc_auc_score(stream.test["label"] == "smurf", scores))


def test_every_score_is_higher_for_a_stream_that_breaks_the_usual_order():
    random = np.random.default_rng(2)
    usual = np.cumsum(random.choice([1, 2, 3], 5000, p=[0.9, 0.09, 0.01])) % 12
    odd = np.cumsum(random.choice([2, 3], 300)) % 12
    test = {"label": ["benign"] * 1000 + ["smurf"] * 300, "state": np.append(usual[4000:], odd)}
    stream = Stream(usual[:4000], pl.DataFrame(test).with_columns(distance=0.0))
    ordered, shuffled = (detection.rankings(each, hops=3) for each in (stream, stream.shuffled()))
    # Some odd trajectories are the only way between their ends, which Metric 2 finds normal.
    for name in ("metric1", "metric2", "metric3", "metric3_gamma", "trajectory", "edge_rarity"):
        assert ordered[name].auc > (0.7 if name == "metric2" else 0.9)
        assert shuffled[name].auc == pytest.approx(0.5, abs=0.1)


def test_one_certain_transition_makes_a_star_equal_ucs():
    random = np.random.default_rng(3)
    source, target = random.integers(30, size=(2, 400))
    chain = Chain(TransitionCounts.of([*source, 0, 30], [*target, 30, 0]))
    certain, loosened = efforts(chain, 6), efforts(uncertain(chain), 6)
    assert certain["A*"].expanded == certain["UCS"].expanded < certain["BFS"].expanded
    assert loosened["A*"].expanded < loosened["UCS"].expanded


def test_a_state_that_only_loops_is_given_a_way_out_too():
    stream = [3, 5, 3, 8, 8, 8]  # 5 always leads to 3, and 8 to itself
    chain = uncertain(Chain(TransitionCounts.of(stream[:-1], stream[1:])))
    assert chain.edge_count([5, 5, 8, 8], [3, 5, 8, 5]).tolist() == [1, 1, 2, 1]
    assert chain.most_probable_space.cost.min() > 0
