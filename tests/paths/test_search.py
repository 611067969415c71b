import math
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

from pipeline.errors import RarepathError
from pipeline.paths import best_costs, frontier, reduce, search
from tests.paths.oracles import columns, layered, random_edges, walks

ALGORITHMS = ("dp", "bfs", "ucs", "astar")
CLASSES = [
    ("min-sum", [0, 1, 2, 3.5]),
    ("max-sum", [0, 1, 2, 3.5]),
    ("min-prod", [1, 2, 3, 6]),
    ("max-prod", [1, 2, 3, 6]),
    ("min-prod", [1, 1 / 2, 1 / 3, 1 / 6]),
    ("max-prod", [1, 1 / 2, 1 / 3, 1 / 6]),
]
STATES = 5


def check_against(candidates, problem, edges, algorithms, **rules):
    """Searches from state 0, for each target and for all, find the best of the candidates."""
    combine = sum if problem.endswith("sum") else math.prod
    values = {walk: combine(edges[hop] for hop in pairwise(walk)) for walk in candidates}
    ranked = sorted(values, key=values.get, reverse=problem.startswith("min"))
    best = {walk[-1]: values[walk] for walk in ranked}
    space = reduce(problem, *columns(edges), states=STATES)
    for algorithm in algorithms:
        everywhere = search(space, 0, algorithm=algorithm, **rules).paths
        assert everywhere.keys() == best.keys()
        for target in range(STATES):
            path = search(space, 0, target, algorithm=algorithm, **rules).path
            assert (path is None) == (target not in best)
            for found in (path, everywhere[target]) if path else ():
                assert found.states[-1] == target
                assert values[found.states] == pytest.approx(best[target])
                assert space.value(found.cost) == pytest.approx(best[target])


@pytest.mark.parametrize(("problem", "weights"), CLASSES)
def test_exact_hops_equal_brute_force(problem, weights):
    random = np.random.default_rng(1)
    for _ in range(60):
        edges, hops = random_edges(random, STATES, weights), int(random.integers(6))
        check_against(walks(edges, 0, hops), problem, edges, ALGORITHMS, hops=hops)


@pytest.mark.parametrize(("problem", "weights"), CLASSES)
def test_simple_and_unbounded_paths_equal_brute_force(problem, weights):
    random = np.random.default_rng(2)
    for _ in range(40):
        edges = random_edges(random, STATES, weights)
        by_hops = [walks(edges, 0, hops, simple=True) for hops in range(STATES)]
        any_length = [walk for found in by_hops for walk in found]
        check_against(any_length, problem, edges, ALGORITHMS[1:], simple=True)
        check_against(by_hops[3], problem, edges, ALGORITHMS[1:], simple=True, hops=3)
        if reduce(problem, *columns(edges)).monotone:
            check_against(any_length, problem, edges, ALGORITHMS[1:])


@pytest.mark.parametrize("problem", ["max-prod", "min-prod"])
@pytest.mark.parametrize(("states", "degree", "hops"), [(300, 2, 7), (150, 8, 12), (12, 4, 200)])
def test_larger_chains_equal_scipy(problem, states, degree, hops):
    random = np.random.default_rng(3)
    source, target = np.nonzero(random.random((states, states)) < degree / states)
    count = random.integers(1, 5, len(source))
    probability = count / np.bincount(source, count)[source]
    # All paths have as many hops, so an offset makes every edge positive and changes no choice.
    sign, offset = (1 if problem == "max-prod" else -1), 10
    graph = layered(source, target, offset - sign * np.log(probability), states, hops)
    expected = np.abs(dijkstra(graph, indices=range(states))[:, -states:] - offset * hops)

    space = reduce(problem, source, target, probability, states=states)
    np.testing.assert_allclose(best_costs(space, range(states), hops), expected, atol=1e-9)
    for algorithm in ALGORITHMS:
        for start, goal in random.integers(states, size=(3, 2)):
            paths = search(space, start, hops=hops, algorithm=algorithm).paths
            costs = [paths[end].cost if end in paths else math.inf for end in range(states)]
            np.testing.assert_allclose(costs, expected[start], atol=1e-9)
            result = search(space, start, goal, hops=hops, algorithm=algorithm)
            cost = result.path.cost if result.path else math.inf
            assert cost == pytest.approx(expected[start, goal])
            assert result.expanded <= states * hops * (2 if algorithm == "ucs" else 1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("problem", "states", "value"), [("min-sum", (0, 1, 3), 20), ("min-prod", (0, 2, 3), 90)]
)
def test_figure_1(algorithm, problem, states, value):
    space = reduce(problem, [0, 1, 0, 2], [1, 3, 2, 3], [10, 10, 6, 15])
    path = search(space, 0, 3, hops=2, algorithm=algorithm).path
    assert (path.states, space.value(path.cost)) == (states, pytest.approx(value))


@pytest.mark.parametrize(
    ("algorithm", "expanded", "peak_open"),
    [("dp", 7, 3), ("bfs", 7, 3), ("ucs", 5, 3), ("astar", 3, 3)],
)
def test_effort_counted_by_hand(algorithm, expanded, peak_open):
    # Three roads of three hops from 0 to 7, which cost 2 + 2 + 2, 3 + 2 + 2 and 9 + 2 + 2.
    edges = {(0, 1): 2, (0, 2): 3, (0, 3): 9}
    edges |= dict.fromkeys([(1, 4), (2, 5), (3, 6), (4, 7), (5, 7), (6, 7)], 2)
    result = search(reduce("min-sum", *columns(edges)), 0, 7, hops=3, algorithm=algorithm)
    assert (result.path.cost, result.expanded, result.peak_open) == (6, expanded, peak_open)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_first_goal_is_not_the_longest_path(algorithm):
    space = reduce("max-sum", [0, 1, 0, 2], [1, 3, 2, 3], [5, 1, 1, 9])
    assert search(space, 0, 3, hops=2, algorithm=algorithm).path == ((0, 2, 3), 10)


@pytest.mark.parametrize(
    ("problem", "target", "rules", "message"),
    [
        ("max-sum", 1, {"algorithm": "ucs"}, "inversely monotone"),
        ("min-prod", 1, {"algorithm": "astar"}, "give a hop count, or ask for a simple path"),
        ("min-sum", 1, {}, "dp needs a hop count"),
        ("min-sum", 1, {"hops": 1, "simple": True}, "lets states repeat"),
        ("min-sum", 1, {"hops": -1}, "-1 hops"),
        ("min-sum", 1, {"hops": 10**9}, "at most 100,000"),
        ("min-sum", 2, {"hops": 1}, "no state 2"),
        ("min-sum", 1, {"hops": 1, "algorithm": "dfs"}, "choose one of dp"),
    ],
)
def test_refusals(problem, target, rules, message):
    with pytest.raises(RarepathError, match=message):
        search(reduce(problem, [0, 1], [1, 0], [0.5, 0.5]), 0, target, **rules)


def test_a_search_for_a_simple_path_gives_up(monkeypatch):
    monkeypatch.setattr(frontier, "MAX_SIMPLE_NODES", 1000)
    space = reduce("max-sum", *np.nonzero(np.ones((30, 30))), np.ones(900))
    with pytest.raises(RarepathError, match="passed 1,000 nodes"):
        search(space, 0, 1, simple=True, algorithm="bfs")
