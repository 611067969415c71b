"""The paper's protocol: learn the normal records of the first quarter, and test on the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from pipeline.detector.training import MIN_RECORDS
from pipeline.errors import RarepathError
from pipeline.markov import Chain
from pipeline.states.pcstream import Parameters
from pipeline.study.path_search.detection import rankings
from pipeline.study.path_search.searches import Effort, efforts, uncertain
from pipeline.study.path_search.stream import Stream
from pipeline.study.ranking import Ranking, Truth
from pipeline.study.split import Split

HOPS = 10  # for Figure 7, whose k the paper's text does not give
SEARCH_HOPS = (2, 4, 6, 8, 10, 15, 20)
DETECTION_HOPS = (1, 2, 3, 5, 10, 15, 20, 30, 50)

# Chosen for a chain near the paper's 2,122 states, before any score was seen.
FINE = Parameters(phi=1.5, t_min=3, max_contexts=4096)
OTHER_PHIS = (1.25, 2.0, 3.0, 4.0, 6.0)  # to show how much hangs on that choice


@dataclass(frozen=True)
class Clustering:
    states: int
    frozen: dict[str, Ranking]  # at HOPS

    @classmethod
    def of(cls, stream: Stream) -> "Clustering":
        return cls(len(stream.chain.states), rankings(stream, HOPS))


@dataclass(frozen=True)
class Study:
    train_records: int
    test_records: int
    chain: Chain
    efforts: dict[int, dict[str, Effort]]  # by k, then by search
    uncertain_efforts: dict[str, Effort]  # at HOPS, where equation 11 is not zero
    frozen: dict[int, dict[str, Ranking]]  # by k, then by score
    learning: dict[str, Ranking]  # at HOPS
    shuffled: dict[str, Ranking]  # at HOPS, and frozen
    clusterings: dict[float, Clustering]  # by phi


def run_study(records: pl.DataFrame, progress: Callable[[str], object]) -> Study:
    split = Split.of(records)
    if len(split.train) < MIN_RECORDS or not Truth(split.test["label"]).two_sided:
        raise RarepathError(
            f"this study needs {MIN_RECORDS} normal records in the first quarter of the data, "
            "and both normal records and attacks in the rest"
        )
    progress("finding the states")
    stream = Stream.of(split, FINE)
    by_hops = {}
    for hops in SEARCH_HOPS:
        progress(f"searching: k = {hops}")
        by_hops[hops] = efforts(stream.chain, hops)
    clusterings = {}
    for phi in sorted((FINE.phi, *OTHER_PHIS)):
        progress(f"scoring the test records: phi = {phi:g}")
        other = stream if phi == FINE.phi else Stream.of(split, replace(FINE, phi=phi))
        clusterings[phi] = Clustering.of(other)
    progress("scoring the test records: each k, a learning chain and shuffled order")
    return Study(
        train_records=len(split.train),
        test_records=len(split.test),
        chain=stream.chain,
        efforts=by_hops,
        uncertain_efforts=efforts(uncertain(stream.chain), HOPS, ("UCS", "A*")),
        frozen={hops: rankings(stream, hops) for hops in DETECTION_HOPS},
        learning=rankings(stream, HOPS, learning=True),
        shuffled=rankings(stream.shuffled(), HOPS),
        clusterings=clusterings,
    )
