"""The tables of docs/research/evaluation.md, in Markdown. Given its path, it updates the page."""

import os
import sys
from pathlib import Path

import polars as pl

from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, Office, simulate, spread
from pipeline.study.evaluation import BASELINES, DEFAULT, SIGNALS, Verdicts, evaluate, run
from pipeline.study.ranking import Truth
from pipeline.study.split import Split
from tests.benchmarks.public import PUBLIC, markdown, publish, read

SIMULATED = "Simulated"
PEERS = ("isolation_forest", "half_space_trees")
HSMM = ("entropy", "duration")


def data_sets(folder):
    for name in PUBLIC:
        yield name, read(folder, name)
    office = Office(hosts=50, days=21, seed=3)
    yield SIMULATED, [pl.concat(simulate(office, spread(office, 14 * DAY, 21 * DAY)))]


def measure(folder):
    clean, dirty, adjacent = {}, {}, {}
    for name, frames in data_sets(folder):
        print(name, file=sys.stderr)
        split, soiled = Split.of(*frames), Split.of(*frames, dirty=True)
        clean[name] = evaluate(split, DetectorSettings())
        if len(soiled.train) > len(split.train):
            dirty[name] = evaluate(soiled, DetectorSettings())
        trained = train(split.train, DetectorSettings(drift="adjacent"))
        verdicts = Verdicts.of(*run(trained, split.test), Truth(split.test["label"]))
        adjacent[name] = len(trained.model.contexts), verdicts
    return clean, dirty, adjacent


def decimal(value):
    return f"{value:.3f}"


def percent(side):
    return f"{side.flagged:.2%}" if side.records else "-"


def pair(ranking):
    return f"{ranking.auc:.3f} / {ranking.recall['1%']:.2f}" if ranking else "-"


def default_table(clean):
    def row(name, found):
        verdicts, ranking = found.detector, found.detector.default
        ranked = ["-"] * 5
        if ranking:
            ranked = map(
                decimal, (ranking.auc, ranking.average_precision, *ranking.recall.values())
            )
        sizes = f"{found.train_records:,}", f"{found.test_records:,}"
        flagged = percent(verdicts.benign), percent(verdicts.attack)
        return name, *sizes, *ranked, *flagged, verdicts.alerts

    header = (
        "Data", "Trained on", "Tested on", "AUC", "Average precision", "Recall at 0.1%", "At 1%",
        "At 5%", "Benign flagged", "Attacks flagged", "Alerts",
    )  # fmt: skip
    return markdown(header, [row(*each) for each in clean.items()])


def families_table(ranked):
    rows = [
        (
            name,
            family,
            f"{verdict.records:,}",
            percent(verdict),
            pair(found.detector.default.families[family]),
            pair(found.comparisons["shuffled"][DEFAULT].families[family]),
            *(pair(found.comparisons["peers"][peer].families[family]) for peer in PEERS),
        )
        for name, found in ranked.items()
        for family, verdict in found.detector.families.items()
        if len(found.detector.families) > 1
    ]
    header = "Data", "Family", "Records", "Flagged", "Default", "Shuffled"
    return markdown((*header, "Isolation Forest", "Half-space trees"), rows)


def peers_table(ranked):
    rows = [
        (
            name,
            pair(found.detector.default),
            pair(found.comparisons["shuffled"][DEFAULT]),
            *(pair(found.comparisons["peers"][peer]) for peer in PEERS),
        )
        for name, found in ranked.items()
    ]
    return markdown(("Data", "Default", "Shuffled", "Isolation Forest", "Half-space trees"), rows)


def dirty_table(dirty):
    rows = [
        (
            name,
            f"{found.train_attacks:,}",
            pair(found.detector.default),
            percent(found.detector.benign),
            percent(found.detector.attack),
            *(pair(found.comparisons["peers"][peer]) for peer in PEERS),
        )
        for name, found in dirty.items()
    ]
    header = "Data", "Attacks trained on", "Default", "Benign flagged", "Attacks flagged"
    return markdown((*header, "Isolation Forest", "Half-space trees"), rows)


def scores_table(ranked, section, names, cell=lambda ranking: decimal(ranking.auc)):
    rows = [
        (
            f"`{name}`",
            *(cell(f.comparisons[section][name]) for f in ranked.values()),
        )
        for name in names
    ]
    return markdown(("", *ranked), rows)


def drift_table(clean, adjacent):
    def cells(states, verdicts):
        return states, pair(verdicts.default), percent(verdicts.benign), percent(verdicts.attack)

    rows = [
        (name, *cells(found.states, found.detector), *cells(*adjacent[name]))
        for name, found in clean.items()
    ]
    each = "Default", "Benign flagged", "Attacks flagged"
    return markdown(("Data", "`similar`: states", *each, "`adjacent`: states", *each), rows)


def main():
    clean, dirty, adjacent = measure(Path(os.environ["RAREPATH_DATA"]))
    ranked = {name: found for name, found in clean.items() if found.comparisons}
    tables = {
        "default": default_table(clean),
        "peers": peers_table(ranked),
        "families": families_table(ranked),
        "dirty": dirty_table(dirty),
        "signals": scores_table(ranked, "signals", [s for s in SIGNALS if s not in HSMM]),
        "baselines": scores_table(ranked, "baselines", BASELINES),
        "hsmm": scores_table(ranked, "signals", HSMM, pair),
        "drift": drift_table(clean, adjacent),
    }
    publish(tables, sys.argv[1:])


if __name__ == "__main__":
    main()
