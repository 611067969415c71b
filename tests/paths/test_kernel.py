import math

import numpy as np
import pytest

from pipeline.errors import RarepathError
from pipeline.paths import best_costs, reduce, search
from tests.paths.oracles import columns, random_edges


@pytest.mark.parametrize(
    ("problem", "hops", "expected"),
    [
        ("min-sum", 0, [0, math.inf, math.inf]),
        ("min-sum", 2, [2, 5, math.inf]),
        ("max-sum", 2, [2, 7, math.inf]),
    ],
)
def test_by_hand(problem, hops, expected):
    space = reduce(problem, [0, 0, 1, 2], [0, 1, 1, 0], [1, 4, 3, 1])
    assert best_costs(space, [0], hops).tolist() == [expected]


def test_a_row_is_the_single_source_search_to_the_last_bit_in_any_lane():
    random = np.random.default_rng(4)
    space = reduce("min-prod", *columns(random_edges(random, 20, random.random(50))), states=20)
    sources = random.integers(20, size=37)
    for source, row in zip(sources, best_costs(space, sources, 6), strict=True):
        paths = search(space, source, hops=6).paths
        assert row.tolist() == [paths[end].cost if end in paths else math.inf for end in range(20)]


def test_nothing_out_of_bounds_reaches_the_compiled_code():
    space = reduce("min-sum", [0], [1], [1])
    with pytest.raises(RarepathError, match="no state 2"):
        best_costs(space, [0, 2], 1)
    with pytest.raises(ValueError, match="out is"):
        best_costs(space, [0, 1], 1, out=np.empty((1, 2)))
