"""The bound on storms: past a rate, the new alerts of one kind are folded into a summary."""

from dataclasses import dataclass, field

from pipeline.alerts.correlation.cues import TIERS, Cue
from pipeline.alerts.correlation.memory import Memory, derived
from pipeline.alerts.kinds import KIND_NAMES

REMEMBERED_HOURS = 2048  # over all kinds


@dataclass
class Hour:
    opened: list[int] = field(default_factory=lambda: [0] * (len(TIERS) + 1))  # by tier
    summary: int = 0  # the id of the alert that took the rest


class Storms:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self.memory = Memory(Hour, REMEMBERED_HOURS)

    def summary(self, cue: Cue) -> int:
        """The id of the summary that takes this flow, or 0, which counts as an alert opened.

        Only alerts that were at least as strong count against it. Nothing is folded for good:
        what goes on opens its own alert in a later hour.
        """
        key = _key(cue.kind, cue.hour)
        hour = self.memory.get(key) or Hour()
        if sum(hour.opened[cue.tier :]) < self._rate:
            hour.opened[cue.tier] += 1
            self.memory[key] = hour
            return 0
        if not hour.summary:
            before = self.memory.get(_key(cue.kind, cue.hour - 1))
            hour.summary = (before and before.summary) or derived(key)
            self.memory[key] = hour
        return hour.summary


def _key(kind: int, hour: int) -> int:
    return derived(KIND_NAMES[kind], hour)
