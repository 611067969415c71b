import gzip
import re
import sys

import numpy as np
import polars as pl
import pytest

from pipeline.cli import evaluate
from pipeline.errors import RarepathError
from pipeline.records import Tally, read_files
from pipeline.records.schema import BENIGN, KDD_FEATURES
from pipeline.study.families import family_of
from pipeline.study.nsl_kdd import Study, run_study, tables
from pipeline.study.nsl_kdd.experiment import Trial
from pipeline.web.report import Table

MARKS = {
    "normal": "dst_bytes",
    "smurf": "count",
    "mailbomb": "count",
    "nmap": "dst_host_count",
    "perl": "num_root",
    "phf": "hot",
}
KNOWN = ["normal", "smurf", "nmap", "perl", "phf"]


def write(path, labels):
    """Invented KDD lines, in which one large attribute gives each class away."""
    lines = []
    for label in labels:
        record = dict.fromkeys(KDD_FEATURES, "0") | {MARKS.get(label, "hot"): "200"}
        record |= {"protocol_type": "tcp", "service": "http", "flag": "SF"}
        lines.append(",".join([*record.values(), label]).rstrip(",") + "\n")
    path.write_text("".join(lines))
    return path


def read(path):
    return pl.concat(read_files([path], Tally()))


def rows(text, classifier):
    """The classifier's cells in each table."""
    return [line.split() for line in re.findall(rf"^ *{classifier} +([-\d./ ]+)$", text, re.M)]


def test_every_classifier_separates_classes_that_are_plainly_apart(rarepath, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")  # perfect scores make the widest cells
    train = write(tmp_path / "train.txt", ["normal"] * 10 + KNOWN * 40)
    test = write(tmp_path / "test.txt", [*KNOWN, "mailbomb"] * 2)
    output = rarepath("evaluate", "--study", "hsmm", "--train", train, test).stdout
    assert "2 Normal, 4 DoS, 2 Probe, 2 U2R, 2 R2L" in output
    assert "unseen in training: 2." in output
    for name in ("Random forest", "Entropy tree", "Linear SVM", "CART", "Naive Bayes", "HSMM"):
        assert rows(output, name)[:3] == [["100.0/100.0"] * 5] * 3, name
    assert "1.000 with all features, 1.000 with the selected" in " ".join(output.split())


def test_the_tables_equal_a_hand_calculation():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 4])
    said = np.array([0, 0, 0, 1, 1, 1, 0, 1])
    study = Study(
        classes=truth,
        unseen=np.arange(8) >= 6,
        full=Trial(["hot", "count"], {"Guess": said}, 0.5),
        selected=Trial(["hot"], {"Guess": truth}, 0.5),
    )
    guesses = [part.rows[0][1:] for part in tables(study) if isinstance(part, Table)]
    assert [" ".join(cell.split("/")[0] for cell in row) for row in guesses] == [
        "75.0 62.5 100.0 100.0 87.5",
        "75.0 66.7 - - 0.0",
        "75.0 50.0 - - -",
        "62.5 75.0 25.0 100.0 50.0",
    ]


def test_nothing_is_fitted_on_the_test_records(data, tmp_path):
    for name in ("KDDTrain+", "KDDTest+"):
        with gzip.open(data / "nsl-kdd" / f"{name}.txt.gz", "rt") as file:
            (tmp_path / name).write_text("".join(file.readlines(200_000)))
    train, test = read(tmp_path / "KDDTrain+"), read(tmp_path / "KDDTest+")
    whole = run_study(train, test, print)
    part = run_study(train, test[:100].with_columns(pl.col("label").reverse()), print)
    assert part.selected.features == whole.selected.features
    for a, b in (whole.full, part.full), (whole.selected, part.selected):
        for name, said in a.predicted.items():
            assert said[:100].tolist() == b.predicted[name].tolist()
    assert whole.full.entropy_auc > 0.9


def test_families_cover_the_public_data_and_agree_with_kdds_own_list(data):
    for line in (data / "kdd99" / "training_attack_types").read_text().strip().splitlines():
        attack, family = line.split(":")
        assert family_of(attack).lower() == ("probe" if family == "robe" else family)  # its typo
    labels = read(data / "nsl-kdd" / "KDDTest+.txt.gz")["label"].unique()
    assert [label for label in labels if family_of(label) is None] == [BENIGN]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["normal", "anomaly"], "line 2 of the test data has the label 'anomaly'"),
        (["", ""], "line 1 of the test data has no label"),
        (["normal"], "both normal records and attacks"),
        (["smurf", "nmap"], "both normal records and attacks"),
    ],
)
def test_labels_that_cannot_be_judged_are_refused(tmp_path, labels, message):
    train, test = write(tmp_path / "train", KNOWN), write(tmp_path / "test", labels)
    with pytest.raises(RarepathError, match=message):
        run_study(read(train), read(test), print)


def test_the_study_needs_training_records_in_kdds_format(rarepath, tmp_path):
    flows = tmp_path / "flows.json"
    flows.write_text('{"ts": "2024-01-01T00:00:00Z", "src_ip": "10.0.0.1", "dst_ip": "10.0.0.2"}')
    study = ("evaluate", "--study", "hsmm", flows)
    assert "add --train" in rarepath(*study, check=False).stderr
    assert "needs KDD records" in rarepath(*study, "--train", flows, check=False).stderr


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(RarepathError, match=r"pip install '\.\[study\]'"):
        evaluate.command([tmp_path], study=evaluate.Study.HSMM, train=[tmp_path])
