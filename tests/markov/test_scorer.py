import math
import statistics
import tracemalloc
from dataclasses import astuple
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import integrate, special, stats

from pipeline.errors import RarepathError
from pipeline.markov import Chain, TrajectoryScorer, TransitionCounts
from pipeline.markov.metrics import log_gamma_tail
from tests.paths.oracles import columns, random_edges, walks


def log(value):
    """Of a fraction that may be too small for a float."""
    return math.log(value.numerator) - math.log(value.denominator) if value else -math.inf


def probabilities(counts):
    leaving = {tail: sum(n for (t, _), n in counts.items() if t == tail) for tail, _ in counts}
    return {edge: Fraction(n, leaving[edge[0]]) for edge, n in counts.items()}


def probability(matrix, walk):
    return math.prod(matrix.get(hop, 0) for hop in pairwise(walk))


def by_the_equations(observed, most, least, target):
    """The first five metrics in exact arithmetic, from Pmax and Pmin by last state."""
    if target not in most:
        return [-math.inf] * 5
    high, low = most[target], least[target]
    metric2 = 0 if not observed else 1 if high == low else (observed - low) / (high - low)
    metric3 = high + sum(p for p in most.values() if p <= observed)
    return [log(value) for value in (observed, high, low, metric2, metric3)]


def with_gamma(observed, most, target):
    if not observed:
        return log(most.get(target, 0))
    if len(set(most.values())) == 1:
        return log(most[target] + (observed == most[target]))
    costs = [-log(p) for p in most.values()]
    mean, variance = statistics.fmean(costs), statistics.pvariance(costs)
    tail = stats.gamma.sf(-log(observed), mean**2 / variance, scale=variance / mean)
    return math.log(most[target] + tail)


@pytest.mark.parametrize("seed", range(25))
def test_every_window_equals_brute_force(seed):
    counts = random_edges(np.random.default_rng(seed), 4, [1, 1, 2, 3])
    matrix, windows, expected = probabilities(counts), [], []
    for hops, start in product([1, 2, 3, 4], range(5)):  # state 4 is unknown
        ranked = sorted((probability(matrix, w), w[-1]) for w in walks(matrix, start, hops))
        most, least = {end: p for p, end in ranked}, {end: p for p, end in reversed(ranked)}
        for rest in product(range(5), repeat=hops):
            observed = probability(matrix, (start, *rest))
            windows.append([-1] * (4 - hops) + [start, *rest])
            exact = by_the_equations(observed, most, least, rest[-1])
            expected.append([*exact, with_gamma(observed, most, rest[-1])])
    scorer = TrajectoryScorer(Chain(TransitionCounts.of(*columns(counts))), 4)
    metrics = scorer.score(windows)
    np.testing.assert_allclose(np.transpose(astuple(metrics)), expected, atol=1e-10)
    assert (scorer.log_metric1(windows) == metrics.log_metric1).all()
    np.testing.assert_allclose(metrics.metric2, np.exp(expected)[:, 3], atol=1e-10)


def test_nothing_underflows_at_200_hops():
    # Every hop that stays among the states 0 to 2 is improbable, as nearly all leave for good.
    random = np.random.default_rng(0)
    counts = {edge: int(random.choice([1, 7, 900])) for edge in product(range(3), repeat=2)}
    counts |= {(0, 0): 1, (0, 1): 900, (1, 0): 900} | {(state, 3): 10**6 for state in range(3)}
    matrix = probabilities(counts)
    most = least = {0: Fraction(1)}
    for _ in range(200):
        most, least = (
            {j: pick(row[i] * matrix[i, j] for i in row if i != 3) for j in range(4)}
            for pick, row in ((max, most), (min, least))
        )
    windows = random.integers(3, size=(20, 201))
    windows[:, 0] = 0
    expected = [by_the_equations(probability(matrix, w), most, least, w[-1]) for w in windows]
    metrics = TrajectoryScorer(Chain(TransitionCounts.of(*columns(counts))), 200).score(windows)
    np.testing.assert_allclose(np.transpose(astuple(metrics)[:5]), expected, rtol=1e-12)
    assert np.isfinite(astuple(metrics)).all()
    assert metrics.log_metric1.max() < -1000


@pytest.mark.parametrize(("shape", "x"), [(0.5, 800), (30, 1500), (5000, 8500), (1e6, 1.05e6)])
def test_the_gamma_tail_beyond_the_range_of_a_float(shape, x):
    assert special.gammaincc(shape, x) == 0
    density = stats.gamma(shape).logpdf
    rest, _ = integrate.quad(lambda t: math.exp(density(x + t) - density(x)), 0, 1000, epsabs=1e-7)
    found = log_gamma_tail(*np.array([[x], [shape], [shape]], float))
    assert found[0] == pytest.approx(density(x) + math.log(rest), abs=1e-6)


def test_a_window_with_no_hop_is_neutral_even_on_an_empty_chain():
    scorer = TrajectoryScorer(Chain(TransitionCounts.empty()), 2)
    windows = [[-1, -1, 8], [-1, -1, -1], [-1, 8, 8]]
    assert np.array(astuple(scorer.score(windows))).tolist() == [[0, 0, -math.inf]] * 6
    assert scorer.log_metric1(windows).tolist() == [0, 0, -math.inf]
    assert scorer.score(np.empty((0, 3), int)).metric2.shape == (0,)


def traffic(states, length, hops):
    """A chain, and windows of the stream that it counts. Some are padded, and some unseen."""
    random = np.random.default_rng(5)
    stream = random.integers(states, size=length) * 10**12
    chain = Chain(TransitionCounts.of(stream[:-100], stream[1:-99]))
    windows = np.lib.stride_tricks.sliding_window_view(stream, hops + 1)[-1500:].copy()
    windows[np.arange(hops + 1) < random.integers(-hops, hops + 1, (len(windows), 1))] = -1
    return chain, windows


@pytest.mark.parametrize("memory_bytes", [16_500, 50_000, 10**8])
def test_batches_order_and_cache_change_no_bit(memory_bytes):
    chain, windows = traffic(40, 1600, 6)
    whole = TrajectoryScorer(chain, 6).score(windows)
    expected = np.array([*astuple(whole), whole.metric2])
    random, scorer = np.random.default_rng(6), TrajectoryScorer(chain, 6, memory_bytes)
    cuts = [*range(1, 30), *np.sort(random.integers(30, len(windows), 20))]
    for batch in np.split(random.permutation(len(windows)), cuts):
        part = scorer.score(windows[batch])
        assert np.array([*astuple(part), part.metric2]).tobytes() == expected[:, batch].tobytes()
        assert scorer.log_metric1(windows[batch]).tobytes() == expected[1, batch].tobytes()


def test_rows_stay_within_the_memory_bound():
    chain, windows = traffic(2000, 8000, 4)
    TrajectoryScorer(chain, 4).score(windows[:20])  # compiles, and builds the search spaces
    bound = 8 << 20
    tracemalloc.start()
    scorer = TrajectoryScorer(chain, 4, bound)
    scorer.score(windows)
    scorer.log_metric1(windows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bound / 2 < peak <= bound


def test_refusals():
    chain, windows = traffic(40, 1600, 6)
    with pytest.raises(RarepathError, match="raise the memory bound"):
        TrajectoryScorer(chain, 6, 1000)
    with pytest.raises(RarepathError, match="at least 1 hop"):
        TrajectoryScorer(chain, 0)
    with pytest.raises(ValueError, match=r"must be \(n, 6\)"):
        TrajectoryScorer(chain, 5).score(windows)
