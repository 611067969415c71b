"""An evaluation, as things for Rich to print."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich import box
from rich.table import Table
from rich.text import Text

from pipeline.study.evaluation import DEFAULT, Evaluation, Flagged, Verdicts
from pipeline.study.ranking import RATES, Ranking

FAMILY_ROWS, FAMILY_COLUMNS = 20, 6  # the largest families
HEADER_WIDTH = 9  # a longer header is broken between its words
RECALLS = tuple(f"Recall at {rate}" for rate in RATES)
SECTIONS = {
    "shuffled": "Shuffled order",
    "peers": "Peers",
    "baselines": "The paper's baselines",
    "signals": "Signals, each alone",
    "without": "Default score without",
}

Row = Sequence[str]


def table(title: str, header: Row, rows: Iterable[Row]) -> Table:
    """Cells may hold a user's labels, so they are never markup and never drive a terminal."""
    made = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    made.add_column(_plain(header[0]), overflow="fold")
    for name in header[1:]:
        width = max([HEADER_WIDTH, *map(len, name.split())])
        made.add_column(_plain(name), justify="right", overflow="fold", max_width=width)
    for row in rows:
        made.add_row(*map(_plain, row))
    return made


def tables(found: Evaluation) -> Iterator[Table | str]:
    verdicts = found.detector
    yield (
        f"Trained on {found.train_records:,} records, {found.train_attacks:,} of them attacks. "
        f"States: {found.states:,}.\n"
        f"Tested on {found.test_records:,} records. Alerts by the {found.flagged_by} score: "
        f"{verdicts.alerts:,}.\n"
    )
    sides = {"benign": verdicts.benign, "attack": verdicts.attack, "no label": verdicts.unlabelled}
    rows = [(name, *_flagged(side)) for name, side in sides.items() if side.records]
    yield table("Verdicts", ("Label", "Records", "Flagged"), rows)
    if verdicts.families:
        yield _families(verdicts)
    if len(verdicts.families) > FAMILY_ROWS:
        yield f"--json lists all {len(verdicts.families):,} families.\n"
    if verdicts.default is None:
        missing = "benign record" if verdicts.attack.records else "attack"
        yield f"The test records hold no {missing}, so there is no AUC, recall or comparison."
        return

    scores = list(_scores(verdicts.default, found.comparisons))
    yield table(
        "Ranking, with recall at fixed false-positive rates",
        ("Score", "AUC", "Average precision", *RECALLS),
        ((name, *_overall(ranking)) if ranking else (name,) for name, ranking in scores),
    )
    if len(families := list(verdicts.families)[:FAMILY_COLUMNS]) > 1:
        yield table(
            "AUC by attack family",
            ("Score", *families),
            (
                (name, *(f"{ranking.families[family].auc:.3f}" for family in families if ranking))
                for name, ranking in scores
            ),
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
    return table("Attack families", ("Family", "Records", "Flagged", *ranked), rows)


def _scores(
    default: Ranking, comparisons: dict[str, dict[str, Ranking]]
) -> Iterator[tuple[str, Ranking | None]]:
    """Each row's name and ranking. A heading has none."""
    yield DEFAULT, default
    for section, rankings in comparisons.items():
        yield SECTIONS[section], None
        yield from ((f"  {name}", ranking) for name, ranking in rankings.items())


def _overall(ranking: Ranking) -> Row:
    values = (ranking.auc, ranking.average_precision, *ranking.recall.values())
    return [f"{value:.3f}" for value in values]


def _flagged(side: Flagged) -> Row:
    return f"{side.records:,}", f"{side.flagged:.2%}"


def _plain(text: str) -> Text:
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))
