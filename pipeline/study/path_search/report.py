"""The values behind the figures, as things for Rich to print."""

from collections.abc import Iterator

from rich.table import Table

from pipeline.study.path_search.experiment import HOPS, SEARCH_HOPS, Study
from pipeline.study.tables import FAMILY_COLUMNS, table

MEASURES = {
    "expanded": "Nodes expanded",
    "peak_open": "Peak size of OPEN",
    "milliseconds": "CPU time, ms",
}


def tables(study: Study) -> Iterator[Table | str]:
    chain = study.chain
    yield (
        f"Trained on {study.train_records:,} records and tested on {study.test_records:,}.\n"
        f"The chain has {len(chain.states):,} states and {len(chain.counts):,} edges, "
        f"{(chain.most_probable_space.cost == 0).sum():,} of probability 1.\n"
    )
    for measure, title in MEASURES.items():
        rows = (
            (name, *(f"{getattr(effort, measure):,.0f}" for effort in by_hops.values()))
            for name, by_hops in study.efforts.items()
        )
        yield table(title, ("k", *map(str, SEARCH_HOPS)), rows)
    expanded = (f"{name} {each.expanded:,.1f}" for name, each in study.uncertain_efforts.items())
    yield f"Expanded at k = {HOPS} with no edge of probability 1: {', '.join(expanded)}.\n"

    frozen = study.frozen[HOPS]
    families = list(frozen["metric1"].families)[:FAMILY_COLUMNS]
    yield table(
        f"AUC at k = {HOPS}; by family, the chain is frozen",
        ("Score", "Frozen", "Learning", "Shuffled", *families),
        (
            (
                name,
                *(f"{run[name].auc:.3f}" for run in (frozen, study.learning, study.shuffled)),
                *(f"{ranking.families[family].auc:.3f}" for family in families),
            )
            for name, ranking in frozen.items()
        ),
    )
    yield table(
        "AUC by k, with a frozen chain",
        ("k", *map(str, study.frozen)),
        ((name, *(f"{run[name].auc:.3f}" for run in study.frozen.values())) for name in frozen),
    )
