import csv
import json
import sys

import numpy as np
import polars as pl
import pytest
from matplotlib.image import imread
from sklearn.metrics import average_precision_score, roc_auc_score

from pipeline.cli import evaluate
from pipeline.errors import RarepathError
from pipeline.records.formats.native import native_json
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate

HOSTILE = "<script>[/b]\x1b[2J"


@pytest.fixture(scope="module")
def flows():
    attacks = [Attack("scan", at=2 * DAY + 10 * HOUR, host=1)]
    records = pl.concat(simulate(Office(hosts=6, days=3, seed=5), attacks))
    return records.sort(pl.col("ts") + pl.col("duration").fill_null(0), maintain_order=True)


def save(path, records):
    path.write_text(native_json(records))
    return path


def kdd_file(path, labels):
    random = np.random.default_rng(0)
    rows = []
    for label in labels:
        service, size = random.choice(["http", "smtp", "ftp"]), random.choice([9, 900, 90_000])
        size = 0 if label != "normal" else size
        rows.append(",".join(map(str, [0, "tcp", service, "SF", size, *[0] * 36, label])))
    path.write_text("\n".join(rows))
    return path


@pytest.mark.parametrize("flags", [(), ("--frozen",)])
def test_the_figures_are_those_of_train_and_detect(rarepath, flows, tmp_path, flags, monkeypatch):
    monkeypatch.setenv("RAREPATH_REFRESH", "500")
    past, future = flows[:1500], flows[1500:]
    files = save(tmp_path / "past", past), save(tmp_path / "future", future)
    found = json.loads(rarepath("evaluate", files[1], "--train", files[0], "--json", *flags).stdout)

    model, scores = tmp_path / "model", tmp_path / "scores.csv"
    rarepath("train", files[0], "--model", model)
    alerts = rarepath("detect", files[1], "--model", model, "--scores", scores, *flags).stdout
    rows = list(csv.DictReader(scores.read_text().splitlines()))
    score, flagged, entropy = np.array(
        [[float(row[name]) for row in rows] for name in ("score", "flagged", "entropy")]
    )
    attack, ours = (future["label"] == "scan").to_numpy(), found["detector"]
    assert (found["train_records"], found["test_records"]) == (len(past), len(future))
    assert ours["default"]["auc"] == pytest.approx(roc_auc_score(attack, score))
    assert ours["default"]["average_precision"] == pytest.approx(
        average_precision_score(attack, score)
    )
    signal = found["comparisons"]["signals"]["entropy"]
    assert signal["auc"] == pytest.approx(roc_auc_score(attack, entropy))
    assert ours["benign"]["flagged"] == pytest.approx(flagged[~attack].mean())
    assert ours["families"]["scan"]["flagged"] == pytest.approx(flagged[attack].mean())
    ids = {json.loads(line)["rarepath"]["alert_id"] for line in alerts.splitlines()}
    assert ours["alerts"] == len(ids) > 0


def test_a_label_stays_text_in_the_terminal_and_the_report(rarepath, flows, tmp_path):
    file = save(tmp_path / "log", flows.with_columns(pl.col("label").replace("scan", HOSTILE)))
    printed = rarepath("evaluate", file, "--report", tmp_path / "report.html").stdout
    page = (tmp_path / "report.html").read_text()
    assert r"<script>[/b]\x1b[2J" in printed
    assert "&lt;script&gt;[/b]" in page
    assert "<script>[/b]" not in page
    assert "\x1b" not in printed + page
    assert "isolation_forest" in page
    assert "<details" in page  # an alert


def test_dirty_training_keeps_some_attacks(tmp_path, capsys):
    file = kdd_file(tmp_path / "kdd", (["normal"] * 9 + ["smurf"]) * 100)
    evaluate.command([file], dirty=True, json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["train_records"], found["train_attacks"]) == (225 + 4, 4)
    assert list(found["detector"]["families"]) == ["DoS"]


def test_the_paths_study_draws_six_figures(tmp_path, capsys):
    file = kdd_file(tmp_path / "kdd", ["normal"] * 700 + ["smurf"] * 100)
    evaluate.command([file], study=evaluate.Study.PATHS, out=tmp_path / "new" / "figures")
    figures = sorted((tmp_path / "new" / "figures").iterdir())
    assert [figure.name for figure in figures] == [f"figure{n}.png" for n in range(3, 9)]
    assert len({imread(figure).tobytes() for figure in figures}) == 6
    assert "9 states" in capsys.readouterr().out  # three services by three sizes


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([""] * 500, {}, "no labels"),
        (["smurf"] * 500, {}, "no record is labelled benign"),
        (["normal"] * 40, {}, "at least 100 records, and got 10"),
        (["normal"], {"out": "figures"}, "--out is for"),
        (["normal"], {"report": "kdd"}, "is no HTML file"),
        (["normal"], {"study": "paths"}, "add --out"),
        (["normal"], {"study": "paths", "out": "figures", "budget": 0}, "leave out --budget"),
        (["normal"] * 500, {"study": "paths", "out": "figures"}, "normal records and attacks"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, labels, options, message):
    paths = {name: tmp_path / options[name] for name in ("out", "report") if name in options}
    with pytest.raises(RarepathError, match=message):
        evaluate.command([kdd_file(tmp_path / "kdd", labels)], **options | paths)


def test_the_figures_need_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(RarepathError, match="`study` extra"):
        evaluate.command([tmp_path], study=evaluate.Study.PATHS, out=tmp_path)
