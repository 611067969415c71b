"""The max-plus kernel against SciPy, its growth, the searches, and the scorer's time and memory.

Times are CPU time on one core, the best of a few runs. The chains come from KDD'99.
"""

import os
import sys
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse.csgraph import dijkstra
from sklearn.cluster import MiniBatchKMeans

from pipeline.markov import Chain, TrajectoryScorer, TransitionCounts
from pipeline.paths import best_costs, search
from tests.paths.oracles import layered

HOPS = 10
MIB = 1 << 20


def seconds(work, repeat=5):
    return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=repeat))


def kdd_features(data):
    file = data / "kdd99" / "kddcup.data_10_percent.gz"
    table = pl.read_csv(file, has_header=False, infer_schema_length=None)
    features = np.log1p(table.select(pl.selectors.numeric()).to_numpy().astype(np.float32))
    return (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 0.1)


def clustered(features, states):
    """The stream as states. Distinct rows are fitted, or floods would take most centres."""
    distinct = pl.DataFrame(features).unique(maintain_order=True).to_numpy()
    means = MiniBatchKMeans(states, init="random", n_init=1, max_iter=2, random_state=0)
    return means.fit(np.ascontiguousarray(distinct)).predict(np.ascontiguousarray(features))


def counted(stream):
    return TransitionCounts.of(stream[:-1], stream[1:])


def against_scipy(counts, hops):
    space = Chain(counts).most_probable_space
    sources = np.random.default_rng(0).choice(space.states, 256, replace=False)
    graph = layered(space.source, space.target, space.cost, space.states, hops)
    ours = partial(best_costs, space, sources, hops)
    theirs = partial(dijkstra, graph, indices=sources[:32])
    np.testing.assert_allclose(ours()[:32], theirs()[:, -space.states :], rtol=1e-12)
    kernel, scipy = seconds(ours) / 256, seconds(theirs, 3) / 32
    print(
        f"{space.states:7,} {len(counts):7,} {hops:3} {kernel * 1e3:10.4f} {scipy * 1e3:9.2f} "
        f"{scipy / kernel:6.0f} {kernel * 1e9 / (hops * len(counts)):16.3f}"
    )


def kernel(counts):
    print("\nThe kernel and SciPy's Dijkstra on the layered graph, per source")
    print(" states   edges   k  kernel ms  SciPy ms  ratio  ns per edge-hop")
    for hops in (5, 10, 20, 40):
        against_scipy(counts, hops)
    for edges in (10_000, 20_000, 40_000):
        against_scipy(counts.strongest(edges), HOPS)


def searches(stream):
    print(f"\nOne search at k = {HOPS}, mean of 5 windows: nodes expanded, peak OPEN, ms")
    chain = Chain(counted(stream))
    starts = np.random.default_rng(0).integers(50_000, size=5)
    ends = chain.position([stream[starts], stream[starts + HOPS]]).T
    spaces = {"most": chain.most_probable_space, "least": chain.least_probable_space}
    for kind, space in spaces.items():
        for algorithm in ("dp", "bfs", "ucs", "astar"):
            runs = [partial(search, space, *pair, hops=HOPS, algorithm=algorithm) for pair in ends]
            effort = [(run(), seconds(run, 1)) for run in runs]
            expanded, peak, ms = np.mean(
                [(result.expanded, result.peak_open, spent * 1e3) for result, spent in effort], 0
            )
            print(f"{kind:>5} probable {algorithm:5} {expanded:8,.0f} {peak:8,.0f} {ms:8.1f}")


def scoring(stream):
    counts, windows = counted(stream), sliding_window_view(stream, HOPS + 1)[:50_000].copy()
    scorer = TrajectoryScorer(Chain(counts), HOPS)
    scorer.score(windows)
    print(f"\nThe scorer on {len(scorer.chain.states)} states and {len(counts):,} edges")
    built = seconds(lambda: TrajectoryScorer(Chain(counts), HOPS))
    cold = seconds(lambda: TrajectoryScorer(Chain(counts), HOPS).score(windows))
    print(f"a new chain and scorer: {built * 1e3:.2f} ms")
    print(f"the same, and 50,000 windows: {cold * 1e6 / 50_000:.2f} µs a window")
    for size in (1, 1000, 50_000):
        every, alone = (
            seconds(partial(score, windows[:size])) * 1e6 / size
            for score in (scorer.score, scorer.log_metric1)
        )
        print(f"rows kept, batch of {size:6,}: {every:5.2f} µs a window; Metric 1: {alone:5.2f}")


def memory(states=20_000, bound=64 * MIB):
    stream = np.random.default_rng(0).integers(states, size=10 * states)
    chain, windows = Chain(counted(stream)), sliding_window_view(stream, HOPS + 1)[:2000]
    TrajectoryScorer(chain, HOPS).score(windows[:1])  # the search spaces belong to the chain
    print(f"\nPeak memory for 2,000 windows on a random chain of {len(chain.states):,} states")
    for limit in (bound, 4 * bound):
        tracemalloc.start()
        scorer = TrajectoryScorer(chain, HOPS, limit)
        scorer.score(windows)
        scorer.log_metric1(windows)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"bound {limit / MIB:3.0f} MiB: {peak / MIB:5.1f} MiB")
    every_row = len(np.unique(windows[:, 0])) * len(chain.states) * 5 * 8
    print(f"every row kept would be {every_row / MIB:,.0f} MiB")


def main():
    if "RAREPATH_DATA" not in os.environ:
        sys.exit("skipped: RAREPATH_DATA is not set")
    features = kdd_features(Path(os.environ["RAREPATH_DATA"]))
    fine = clustered(features, 2200)
    kernel(counted(fine))
    searches(fine)
    for states in (30, 250):
        scoring(clustered(features, states))
    memory()


if __name__ == "__main__":
    main()
