"""Product-cost path search: `reduce` a problem to a sum, then `search` it."""

from pipeline.paths.kernel import best_costs, working_bytes
from pipeline.paths.reduction import Problem, SearchSpace, reduce
from pipeline.paths.result import Path, SearchResult
from pipeline.paths.search import Algorithm, search

__all__ = [
    "Algorithm",
    "Path",
    "Problem",
    "SearchResult",
    "SearchSpace",
    "best_costs",
    "reduce",
    "search",
    "working_bytes",
]
