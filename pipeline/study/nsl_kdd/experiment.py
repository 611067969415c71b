"""Fit everything on the training records, then judge it on the test records."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from pipeline.arrays import Integers
from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN, KDD_FEATURES
from pipeline.study.families import ATTACKS, FAMILIES
from pipeline.study.nsl_kdd.classifiers import HsmmClassifier, classifiers
from pipeline.study.nsl_kdd.discretisation import Bins
from pipeline.study.nsl_kdd.selection import select

CLASSES = ("Normal", *FAMILIES)
NORMAL = 0
CLASS_OF_LABEL = {BENIGN: NORMAL} | {
    attack: CLASSES.index(family) for family, attacks in ATTACKS.items() for attack in attacks
}


@dataclass(frozen=True)
class Trial:
    """What was found with one set of features."""

    features: list[str]
    predicted: dict[str, Integers]  # per classifier, a class for each test record
    entropy_auc: float  # how well the Normal class's HSMM entropy finds any attack


@dataclass(frozen=True)
class Study:
    classes: Integers  # of each test record, as a place in CLASSES
    unseen: NDArray[np.bool_]  # the test records whose label never occurs in training
    full: Trial
    selected: Trial


def run_study(train: pl.DataFrame, test: pl.DataFrame, progress: Callable[[str], object]) -> Study:
    """`train` and `test` hold labelled KDD records."""
    train_classes, test_classes = _classes(train, "training"), _classes(test, "test")
    bins = Bins.fit(train.select(KDD_FEATURES), train_classes)
    train_codes, test_codes = bins.apply(train), bins.apply(test)

    def trial(columns: list[int]) -> Trial:
        models, predicted = classifiers(bins.sizes[columns]), {}
        for name, model in models.items():
            progress(f"fitting: {name} on {len(columns)} features")
            model.fit(train_codes[:, columns], train_classes)
            predicted[name] = model.predict(test_codes[:, columns])
        hsmm = models["HSMM"]
        assert isinstance(hsmm, HsmmClassifier)
        entropy = hsmm.entropies(test_codes[:, columns])[:, NORMAL]
        auc = roc_auc_score(test_classes != NORMAL, entropy)
        return Trial([KDD_FEATURES[column] for column in columns], predicted, auc)

    return Study(
        classes=test_classes,
        unseen=~test["label"].is_in(train["label"].unique().to_list()).to_numpy(),
        full=trial(list(range(len(KDD_FEATURES)))),
        selected=trial(select(train_codes, train_classes)),
    )


def _classes(records: pl.DataFrame, role: str) -> Integers:
    classes = records["label"].replace_strict(CLASS_OF_LABEL, default=None, return_dtype=pl.Int64)
    if classes.has_nulls():
        line, label = records.filter(classes.is_null()).select("line", "label").row(0)
        fault = "no label" if label is None else f"the label {label!r}, which is in no KDD family"
        raise RarepathError(
            f"line {line} of the {role} data has {fault}; "
            "the study needs the attacks' names, as in KDDTrain+.txt and KDDTest+.txt"
        )
    if (classes == NORMAL).n_unique() < 2:
        raise RarepathError(f"the {role} data must hold both normal records and attacks")
    return classes.to_numpy()
