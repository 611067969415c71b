"""The paper's protocol: learn the normal records of the first quarter, and test on the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from pipeline.detector.training import LEAST_RECORDS
from pipeline.errors import RarepathError
from pipeline.markov import Chain
from pipeline.study.path_search.detection import rankings
from pipeline.study.path_search.searches import SEARCHES, Effort, effort, uncertain
from pipeline.study.path_search.stream import Stream
from pipeline.study.ranking import Ranking, Truth
from pipeline.study.split import Split

HOPS = 10  # for Figure 7, whose k the paper's text does not give
SEARCH_HOPS = (2, 4, 6, 8, 10, 15, 20)
DETECTION_HOPS = (1, 2, 3, 5, 10, 15, 20, 30, 50)


@dataclass(frozen=True)
class Study:
    train_records: int
    test_records: int
    chain: Chain
    efforts: dict[str, dict[int, Effort]]  # by search, then by k
    uncertain_efforts: dict[str, Effort]  # at HOPS, where equation 11 is not zero
    frozen: dict[int, dict[str, Ranking]]  # by k, then by score
    learning: dict[str, Ranking]  # at HOPS
    shuffled: dict[str, Ranking]  # at HOPS, and frozen


def run_study(records: pl.DataFrame, progress: Callable[[str], object]) -> Study:
    split = Split.of(records)
    if len(split.train) < LEAST_RECORDS or not Truth(split.test["label"]).two_sided:
        raise RarepathError(
            f"this study needs {LEAST_RECORDS} normal records in the first quarter of the data, "
            "and both normal records and attacks in the rest"
        )
    progress("finding the states")
    stream = Stream.of(split)
    efforts = {}
    for name in SEARCHES:
        progress(f"searching: {name}")
        efforts[name] = {hops: effort(stream.chain, name, hops) for hops in SEARCH_HOPS}
    loosened = uncertain(stream.chain)
    progress("scoring the test records")
    return Study(
        train_records=len(split.train),
        test_records=len(split.test),
        chain=stream.chain,
        efforts=efforts,
        uncertain_efforts={name: effort(loosened, name, HOPS) for name in ("UCS", "A*")},
        frozen={hops: rankings(stream, hops) for hops in DETECTION_HOPS},
        learning=rankings(stream, HOPS, learning=True),
        shuffled=rankings(stream.shuffled(), HOPS),
    )
