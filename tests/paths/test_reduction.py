import math

import pytest

from pipeline.errors import RarepathError
from pipeline.paths import reduce


@pytest.mark.parametrize(
    ("problem", "weights", "monotone", "costs"),
    [
        ("min-sum", [0.5, 4], True, [0.5, 4]),
        ("max-sum", [0.5, 4], False, [0.5, 4]),
        ("min-prod", [1, 4], True, [0, math.log(4)]),
        ("max-prod", [1, 4], False, [0, math.log(4)]),
        ("min-prod", [1, 0.25], False, [0, math.log(4)]),
        ("max-prod", [1, 0.25], True, [0, math.log(4)]),
        ("min-prod", [1, 1], True, [0, 0]),
        ("max-prod", [1, 1], True, [0, 0]),
        ("max-prod", [0, 0.25], True, [math.log(4)]),
        ("min-sum", [0, 4], True, [0, 4]),
    ],
)
def test_figure_2(problem, weights, monotone, costs):
    space = reduce(problem, [0, 1], [1, 2], weights)
    assert space.monotone == monotone
    assert space.cost.tolist() == pytest.approx(costs)
    assert space.value(space.cost[-1]) == pytest.approx(weights[-1])
    assert space.states == 3


@pytest.mark.parametrize(
    ("problem", "target", "weights", "message"),
    [
        ("min-sum", [1, 2], [1, -2], "1 -> 2 weighs -2.0"),
        ("max-prod", [1, 2], [-0.5, 0.5], "not negative"),
        ("max-prod", [1, 2], [math.nan, 0.5], "finite"),
        ("min-prod", [1, 2], [math.inf, 2], "finite"),
        ("min-prod", [1, 2], [0.5, 2], "both sides of 1"),
        ("max-prod", [1, 2], [0.5, 2], "both sides of 1"),
        ("min-sum", [1, -1], [1, 1], "no state -1"),
        ("min-sum", [1], [1, 1], "one value for each edge"),
        ("shortest", [1, 2], [1, 1], "choose one of min-sum"),
    ],
)
def test_refusals(problem, target, weights, message):
    with pytest.raises(RarepathError, match=message):
        reduce(problem, [0, 1], target, weights)
