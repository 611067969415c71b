"""The classifiers of Table 2, all on (records, attributes) bin numbers."""

from typing import Protocol, Self

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from pipeline.arrays import Floats, Integers
from pipeline.hsmm import advance, train

RECORDS_PER_CLASS = 10_000  # the most that one HSMM is trained on


class Classifier(Protocol):
    def fit(self, codes: Integers, classes: Integers) -> Self: ...
    def predict(self, codes: Integers) -> Integers: ...


class HsmmClassifier:
    """One HSMM per class. A record is the sequence of its (attribute, bin) pairs."""

    def __init__(self, sizes: Integers) -> None:
        self.symbols = int(sizes.sum())
        self.first_symbols = sizes.cumsum() - sizes  # of each attribute

    def fit(self, codes: Integers, classes: Integers) -> Self:
        self.classes, counts = np.unique(classes, return_counts=True)
        self.log_priors = np.log(counts / len(classes))
        rng = np.random.default_rng(0)
        samples = (rng.permutation(codes[classes == c])[:RECORDS_PER_CLASS] for c in self.classes)
        self.models = [
            train(list(sample + self.first_symbols), self.symbols).model for sample in samples
        ]
        return self

    def entropies(self, codes: Integers) -> Floats:
        """(records, classes): each record's average information entropy under each model."""
        symbols = (codes + self.first_symbols).ravel()
        slots = np.zeros_like(symbols)
        fresh = np.arange(len(symbols)) % codes.shape[1] == 0
        surprise = [
            advance(model, np.zeros((1, model.filter_size)), slots, symbols, fresh)[0]
            for model in self.models
        ]
        return np.column_stack([each.reshape(codes.shape).mean(axis=1) for each in surprise])

    def predict(self, codes: Integers) -> Integers:
        log_posteriors = self.log_priors - codes.shape[1] * self.entropies(codes)
        predicted: Integers = self.classes[log_posteriors.argmax(axis=1)]
        return predicted


def classifiers(sizes: Integers) -> dict[str, Classifier]:
    """Untrained, with their libraries' defaults, for attributes with `sizes` bins."""
    one_hot = OneHotEncoder(categories=[np.arange(size) for size in sizes])
    return {
        "Random forest": RandomForestClassifier(random_state=0),
        "Entropy tree": DecisionTreeClassifier(criterion="entropy", random_state=0),
        "Linear SVM": make_pipeline(one_hot, LinearSVC(random_state=0)),
        "CART": DecisionTreeClassifier(random_state=0),
        "Naive Bayes": CategoricalNB(min_categories=sizes),
        "HSMM": HsmmClassifier(sizes),
        "Commonest class": DummyClassifier(strategy="most_frequent"),
    }
