"""The budget: a cause gets an alert only if it ranks among the strongest of the last days.

So the number of alerts follows the budget on any network. One host counts once, an outbreak is one
cause, and what is flagrant neither counts nor is held back. None of them can hide another attack.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.ranking.weights import FLAGRANT

DAY = 86_400.0
REMEMBERED_DAYS = 7
AIM = 0.5  # of the budget over a week, so that an ordinary bad day stays within it


class Cause(NamedTuple):
    """Something that has reached a score of 1, whether or not it got an alert."""

    host: str
    began: float
    score: float  # its highest


def threshold(causes: Iterable[Cause], now: float, budget: float, watched_days: float) -> float:
    """The score that a new cause must pass, given the others. It lies between 1 and FLAGRANT."""
    recent = [cause for cause in causes if abs(now - cause.began) < REMEMBERED_DAYS * DAY]
    today = [cause for cause in recent if abs(now - cause.began) < DAY]
    a_week = max(AIM * min(watched_days, REMEMBERED_DAYS), 1) * budget
    return max(_weakest_allowed(today, budget), _weakest_allowed(recent, a_week))


def _weakest_allowed(causes: Iterable[Cause], allowed: float) -> float:
    strongest: dict[tuple[str, float], float] = {}
    for host, began, score in causes:
        strongest[host, began // DAY] = max(score, strongest.get((host, began // DAY), 0))
    scores = [FLAGRANT, *sorted((s for s in strongest.values() if s < FLAGRANT), reverse=True)]
    return scores[int(allowed)] if int(allowed) < len(scores) else 1.0
