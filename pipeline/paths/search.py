"""Problems 1, 2 and 3 of the paper, by dynamic programming, BFS, UCS or A*."""

from typing import Literal, get_args

from pipeline.errors import RarepathError
from pipeline.paths.frontier import explore
from pipeline.paths.layers import dynamic_programme
from pipeline.paths.reduction import SearchSpace
from pipeline.paths.result import SearchResult

Algorithm = Literal["dp", "bfs", "ucs", "astar"]

MAX_HOPS = 100_000
MAX_NODES = 5_000_000  # states times hops


def search(
    space: SearchSpace,
    source: int,
    target: int | None = None,
    *,
    hops: int | None = None,
    simple: bool = False,
    algorithm: Algorithm = "dp",
) -> SearchResult:
    """Find the best path from `source` to `target`, or to every state if there is no target.

    The path has exactly `hops` hops, or any number if that is None. It may repeat states and take
    self-loops, unless `simple` forbids it. Among equally good paths, algorithms may differ.
    """
    space.check([source] if target is None else [source, target], hops)
    if algorithm not in get_args(Algorithm):
        known = ", ".join(get_args(Algorithm))
        raise RarepathError(f"no algorithm {algorithm!r}; choose one of {known}")
    if hops is None and not simple and not space.monotone:
        raise RarepathError(
            "this search is inversely monotone, so a cycle would improve its path for ever; "
            "give a hop count, or ask for a simple path"
        )
    if hops is not None and hops > (most := min(MAX_HOPS, MAX_NODES // space.states)):
        raise RarepathError(
            f"{hops:,} hops are too many for {space.states:,} states; ask for at most {most:,}"
        )
    source, target = int(source), None if target is None else int(target)  # not NumPy's
    if algorithm != "dp":
        return explore(space, source, target, hops, simple, algorithm)
    if hops is None or simple:
        raise RarepathError(
            "dp needs a hop count and lets states repeat; choose bfs, ucs or astar instead"
        )
    return dynamic_programme(space, source, target, hops)
