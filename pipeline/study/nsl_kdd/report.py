"""Table 2, and the tables that show what its accuracies hide."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.study.nsl_kdd.experiment import CLASSES, NORMAL, Study
from pipeline.web.report import Table

# From the predicted classes to one verdict per record that counts.
Measure = Callable[[Integers], NDArray[np.bool_]]


def tables(study: Study) -> Iterator[Table | str]:
    truth, full, selected = study.classes, study.full, study.selected
    attack = truth != NORMAL
    counts = zip(CLASSES, np.bincount(truth, minlength=len(CLASSES)), strict=True)
    yield (
        f"Test records: {', '.join(f'{count:,} {name}' for name, count in counts)}.\n"
        f"Attack records of a kind unseen in training: {study.unseen.sum():,}."
    )
    yield f"Selected features: {', '.join(selected.features)}."
    yield (
        f"Each cell is a percentage: with all {len(full.features)} features / "
        f"with the {len(selected.features)} selected. The entropy tree stands in for J48."
    )

    per_class: dict[str, Callable[[int, Integers], NDArray[np.bool_]]] = {
        "Accuracy, each class against the rest": lambda c, predicted: (
            (predicted == c) == (truth == c)
        ),
        "Recall": lambda c, predicted: predicted[truth == c] == c,
        "Precision": lambda c, predicted: truth[predicted == c] == c,
    }
    for title, measure in per_class.items():
        yield _table(study, title, {name: partial(measure, c) for c, name in enumerate(CLASSES)})
    overall: dict[str, Measure] = {
        "Five-class accuracy": lambda predicted: predicted == truth,
        "Two-class accuracy": lambda predicted: (predicted != NORMAL) == attack,
        "False alarms": lambda predicted: predicted[~attack] != NORMAL,
        "Known attacks caught": lambda predicted: predicted[attack & ~study.unseen] != NORMAL,
        "Unseen attacks caught": lambda predicted: predicted[study.unseen] != NORMAL,
    }
    yield _table(study, "Overall", overall)
    yield (
        f"AUC of the entropy under the Normal HSMM alone: {full.entropy_auc:.3f} with all "
        f"features, {selected.entropy_auc:.3f} with the selected."
    )


def _table(study: Study, title: str, measures: dict[str, Measure]) -> Table:
    rows = []
    for name, with_all in study.full.predicted.items():
        both = with_all, study.selected.predicted[name]
        cells = (
            "/".join(_percent(measure(predicted)) for predicted in both)
            for measure in measures.values()
        )
        rows.append((name, *cells))
    return Table(title, ("Classifier", *measures), rows)


def _percent(verdicts: NDArray[np.bool_]) -> str:
    return f"{100 * verdicts.mean():.1f}" if len(verdicts) else "-"
