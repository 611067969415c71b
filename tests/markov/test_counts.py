from collections import Counter

import numpy as np
import pytest

from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts


def listed(counts):
    return list(zip(counts.source, counts.target, counts.count, strict=True))


def test_sums_equal_a_counter():
    source, target = np.random.default_rng(0).choice([0, 7, 2**62, 2**62 + 1], (2, 200))
    expected = sorted((*edge, n) for edge, n in Counter(zip(source, target, strict=True)).items())
    whole = TransitionCounts.of(source, target)
    parts = [TransitionCounts.of(source[part], target[part]) for part in (np.s_[:70], np.s_[70:])]
    assert listed(whole) == expected
    assert sum(parts, TransitionCounts.empty()) == whole != parts[0]
    assert (whole.total, len(whole)) == (200, 16)


def test_merging_renames_once_and_sums():
    counts = TransitionCounts.of([1, 2, 2, 3], [2, 1, 2, 1], [1, 2, 4, 8])
    assert listed(counts.merged({2: 1, 3: 2, 9: 1})) == [(1, 1, 7), (2, 1, 8)]


def test_fading_drops_only_what_reaches_zero():
    counts = TransitionCounts.of([1, 2], [2, 1], [1e-300, 4])
    assert listed(counts.scaled(0.5)) == [(1, 2, 5e-301), (2, 1, 2)]
    assert listed(counts.scaled(1e-30)) == [(2, 1, 4e-30)]


def test_strongest_breaks_ties_by_id_and_stays_sorted():
    counts = TransitionCounts.of([4, 3, 2, 1], [0, 0, 0, 0], [9, 5, 5, 1])
    assert listed(counts.strongest(2)) == [(2, 0, 5), (4, 0, 9)]
    assert counts.strongest(10) == counts


def test_empty_counts_keep_their_types():
    empty = TransitionCounts.empty().merged({1: 2}).scaled(0.5).strongest(3)
    assert (len(empty), empty.total) == (0, 0)
    assert (empty.source.dtype, empty.count.dtype) == (np.int64, np.float64)


@pytest.mark.parametrize(
    "edges", [([-1], [0]), ([0], [0], [-1]), ([0], [0], [np.nan]), ([0], [0], [1e308]), ([0], [])]
)
def test_refusals(edges):
    with pytest.raises(RarepathError):
        TransitionCounts.of(*edges)
