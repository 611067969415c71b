"""An evaluation as sentences and tables, for the terminal and the report."""

from collections.abc import Iterator
from itertools import islice

from pipeline.study.evaluation import DEFAULT, Evaluation, Flagged, Verdicts
from pipeline.study.ranking import RATES, Ranking
from pipeline.web.report import Table

FAMILY_ROWS, FAMILY_COLUMNS = 20, 6  # the largest families
RECALLS = tuple(f"Recall at {rate}" for rate in RATES)
SECTIONS = {
    "shuffled": "Shuffled order",
    "peers": "Peers",
    "baselines": "The paper's baselines",
    "signals": "Signals, each alone",
    "without": "Default score without a kind",
}


def tables(found: Evaluation) -> Iterator[Table | str]:
    verdicts = found.detector
    yield (
        f"Trained on {found.train_records:,} records, {found.train_attacks:,} of them attacks. "
        f"States: {found.states:,}. "
        f"Tested on {found.test_records:,} records. Alerts by the {found.flagged_by} score: "
        f"{verdicts.alerts:,}."
    )
    sides = {"benign": verdicts.benign, "attack": verdicts.attack, "no label": verdicts.unlabelled}
    rows = [(name, *_flagged(side)) for name, side in sides.items() if side.records]
    yield Table("Verdicts", ("Label", "Records", "Flagged"), rows)
    if verdicts.families:
        yield _families(verdicts)
    if len(verdicts.families) > FAMILY_ROWS:
        yield f"--json lists all {len(verdicts.families):,} families."
    if verdicts.default is None:
        missing = "benign record" if verdicts.attack.records else "attack"
        yield f"The test records hold no {missing}, so there is no AUC, recall or comparison."
        return

    scores = list(_scores(verdicts.default, found.comparisons))
    yield Table(
        "Ranking, with recall at fixed false-positive rates",
        ("Score", "AUC", "Average precision", *RECALLS),
        [(name, *_overall(ranking)) if ranking else (name,) for name, ranking in scores],
    )
    if len(families := list(verdicts.families)[:FAMILY_COLUMNS]) > 1:
        yield Table(
            "AUC by attack family",
            ("Score", *families),
            [
                (name, *(f"{ranking.families[family].auc:.3f}" for family in families if ranking))
                for name, ranking in scores
            ],
        )
    if "peers" not in found.comparisons:
        yield "Isolation Forest and half-space trees were left out: they need the `study` extra."


def _families(verdicts: Verdicts) -> Table:
    rows = []
    for name, family in islice(verdicts.families.items(), FAMILY_ROWS):
        rows.append([name, *_flagged(family)])
        if verdicts.default:
            ranking = verdicts.default.families[name]
            rows[-1] += [f"{value:.3f}" for value in (ranking.auc, *ranking.recall.values())]
    ranked = ("AUC", *RECALLS) if verdicts.default else ()
    return Table("Attack families", ("Family", "Records", "Flagged", *ranked), rows)


def _scores(
    default: Ranking, comparisons: dict[str, dict[str, Ranking]]
) -> Iterator[tuple[str, Ranking | None]]:
    """Each row's name and ranking. A heading has none."""
    yield DEFAULT, default
    for section, rankings in comparisons.items():
        yield SECTIONS[section].upper(), None  # a page does not show the indent
        yield from ((f"  {name}", ranking) for name, ranking in rankings.items())


def _overall(ranking: Ranking) -> list[str]:
    values = (ranking.auc, ranking.average_precision, *ranking.recall.values())
    return [f"{value:.3f}" for value in values]


def _flagged(side: Flagged) -> list[str]:
    return [f"{side.records:,}", f"{side.flagged:.2%}"]
