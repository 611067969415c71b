"""The bound on storms: past a rate, the new alerts of one kind are folded into a summary."""

import math
from dataclasses import dataclass, field

from pipeline.alerts.correlation.bounded_map import BoundedMap, stable_key

REMEMBERED_HOURS = 2048  # Each kind of alert takes one entry for each hour.


@dataclass
class Hour:
    scores: list[float] = field(default_factory=list)  # the highest among the alerts opened in it
    summary: int = 0  # the id of the alert that took the rest


class Storms:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self.memory = BoundedMap(Hour, REMEMBERED_HOURS)

    def summary(self, kind: str, clock: float, score: float) -> int:
        """The id of the summary that takes this finding, or 0 if it may open its own alert.

        Only earlier alerts with about its score or more count against it. A finding that goes on
        can still open its own alert in a later hour.
        """
        number = int(clock // 3600)
        key = stable_key(kind, number)
        hour = self.memory.get(key) or Hour()
        if len(hour.scores) < self._rate or math.floor(4 * score) > 4 * hour.scores[-1]:
            hour.scores = sorted([*hour.scores, score], reverse=True)[: self._rate]
            self.memory[key] = hour
            return 0
        if not hour.summary:
            before = self.memory.get(stable_key(kind, number - 1))
            hour.summary = (before and before.summary) or stable_key(key)
            self.memory[key] = hour
        return hour.summary
