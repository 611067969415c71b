"""What every algorithm returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Path(NamedTuple):
    states: tuple[int, ...]
    cost: float  # after the reduction; `SearchSpace.value` gives the sum or product of the weights


@dataclass(frozen=True)
class SearchResult:
    paths: Mapping[int, Path]  # the best path to each goal that has one, by its last state
    expanded: int  # nodes whose successors were generated, counting repeats
    peak_open: int  # the most nodes that waited in OPEN at one time

    @property
    def path(self) -> Path | None:
        """The answer of a search for one target, or None if there is no path to it."""
        if len(self.paths) > 1:
            raise ValueError("this search had many goals: read `paths`")
        return next(iter(self.paths.values()), None)
