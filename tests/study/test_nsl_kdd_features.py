"""Discretisation and feature selection."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import normalized_mutual_info_score
from sklearn.tree import DecisionTreeClassifier

from pipeline.study.nsl_kdd.discretisation import Bins, cut_points
from pipeline.study.nsl_kdd.selection import best_subset, select, symmetric_uncertainty


@pytest.mark.parametrize(
    ("classes", "cuts"),
    [
        # Gain H(1/6) = 0.650 against (log2 5 + log2 7 - 2 * 0.650) / 6 = 0.638.
        ([0, 0, 0, 0, 0, 1], [4.5]),
        # Gain H(1/7) = 0.592 against (log2 6 + log2 7 - 2 * 0.592) / 7 = 0.601.
        ([0, 0, 0, 0, 0, 0, 1], []),
        ([0] * 20 + [1] * 20 + [0] * 20 + [2] * 20, [19.5, 39.5, 59.5]),
        ([0, 1] * 50, []),
        ([1] * 10, []),
        ([0], []),
    ],
)
def test_cuts_worked_out_by_hand(classes, cuts):
    assert cut_points(np.arange(len(classes), dtype=float), np.array(classes)) == cuts


@pytest.mark.parametrize("seed", range(5))
def test_cuts_are_among_an_entropy_trees_and_include_its_root(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 3, 1000)
    values = np.round(rng.normal(20 * classes, 8))
    tree = DecisionTreeClassifier(criterion="entropy").fit(values[:, None], classes).tree_
    cuts = cut_points(values, classes)
    assert tree.threshold[0] in cuts
    assert set(cuts) < set(tree.threshold[tree.feature == 0])


def test_values_unseen_in_training_fall_in_a_bin():
    train = pl.DataFrame({"size": [1.0] * 20 + [3.0] * 30, "kind": ["a"] * 20 + ["b"] * 30})
    bins = Bins.fit(train, np.array([0] * 20 + [1] * 30))
    test = pl.DataFrame({"kind": ["b", "a", "new"], "size": [-5.0, 2.0, 99.0]})
    assert bins.apply(test).tolist() == [[0, 0], [0, 1], [1, 2]]
    assert bins.sizes.tolist() == [2, 3]


def test_symmetric_uncertainty_equals_scikit_learns():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 5, 500)
    b = a // 2 + rng.integers(0, 2, 500)
    assert symmetric_uncertainty(a, b) == pytest.approx(normalized_mutual_info_score(a, b))
    assert symmetric_uncertainty(0 * a, 0 * b) == 0


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_the_subset_that_enumeration_does(seed):
    rng = np.random.default_rng(seed)
    relevance, between = rng.random(6), np.triu(rng.uniform(0, 0.6, (6, 6)), 1)

    def merit(subset):
        k, pairs = len(subset), [between[pair] for pair in itertools.combinations(subset, 2)]
        mean_between = np.mean(pairs or 0)
        return k * relevance[list(subset)].mean() / math.sqrt(k + k * (k - 1) * mean_between)

    subsets = (subset for k in range(1, 7) for subset in itertools.combinations(range(6), k))
    assert best_subset(relevance, between + between.T + np.eye(6)) == list(max(subsets, key=merit))


def test_selection_drops_copies_and_constants_but_keeps_the_mark_of_a_rare_class():
    classes = np.random.default_rng(0).choice(3, 5000, p=[0.5, 0.495, 0.005])
    codes = np.column_stack([0 * classes, classes == 1, classes == 1, classes == 2])
    assert select(codes, classes) == [1, 3]
