"""The values behind the figures."""

from collections.abc import Iterator

from pipeline.study.path_search.experiment import HOPS, Study
from pipeline.study.path_search.searches import SEARCHES
from pipeline.study.tables import FAMILY_COLUMNS
from pipeline.web.report import Table

MEASURES = {
    "expanded": "Nodes expanded",
    "peak_open": "Peak size of OPEN",
    "milliseconds": "CPU time, ms",
}


def tables(study: Study) -> Iterator[Table | str]:
    chain = study.chain
    yield (
        f"Trained on {study.train_records:,} records and tested on {study.test_records:,}. "
        f"The chain has {len(chain.states):,} states and {len(chain.counts):,} edges, "
        f"{(chain.most_probable_space.cost == 0).sum():,} of probability 1."
    )
    for measure, title in MEASURES.items():
        decimals = int(measure == "milliseconds")
        rows = [
            (
                name,
                *(f"{getattr(at[name], measure):,.{decimals}f}" for at in study.efforts.values()),
            )
            for name in SEARCHES
        ]
        yield Table(title, ("k", *map(str, study.efforts)), rows)
    expanded = (f"{name} {each.expanded:,.1f}" for name, each in study.uncertain_efforts.items())
    yield f"Expanded at k = {HOPS} with no edge of probability 1: {', '.join(expanded)}."

    frozen = study.frozen[HOPS]
    families = list(frozen["metric1"].families)[:FAMILY_COLUMNS]
    yield Table(
        f"AUC at k = {HOPS}; by family, the chain is frozen",
        ("Score", "Frozen", "Learning", "Shuffled", *families),
        [
            (
                name,
                *(f"{run[name].auc:.3f}" for run in (frozen, study.learning, study.shuffled)),
                *(f"{ranking.families[family].auc:.3f}" for family in families),
            )
            for name, ranking in frozen.items()
        ],
    )
    yield Table(
        "AUC by k, with a frozen chain",
        ("k", *map(str, study.frozen)),
        [(name, *(f"{run[name].auc:.3f}" for run in study.frozen.values())) for name in frozen],
    )
    others = study.clusterings.values()
    yield Table(
        f"AUC by pcStream's phi, at k = {HOPS} with a frozen chain",
        ("phi", *(f"{phi:g}" for phi in study.clusterings)),
        [
            ("states", *(f"{other.states:,}" for other in others)),
            *((name, *(f"{other.frozen[name].auc:.3f}" for other in others)) for name in frozen),
        ],
    )
