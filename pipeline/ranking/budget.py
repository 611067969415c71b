"""The budget: a cause gets an alert only if it ranks among the strongest of the last days.

So the number of alerts follows the budget on any network. One host counts once, an outbreak is one
cause, and what is flagrant neither counts nor is held back. None of them can hide another attack.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.durations import DAY
from pipeline.ranking.weights import FLAGRANT, MEDIUM

REMEMBERED_DAYS = 7
# Aim at this share of the budget over a week, so that an ordinary bad day stays within it.
AIM = 0.5


class Cause(NamedTuple):
    """Something that has reached a score of 1, whether or not it got an alert."""

    host: str
    began: float
    score: float  # its highest


def threshold(causes: Iterable[Cause], now: float, budget: float, watched_days: float) -> float:
    """The score that a new cause must pass, given the others. It lies between 1 and FLAGRANT."""
    recent = [cause for cause in causes if abs(now - cause.began) < REMEMBERED_DAYS * DAY]
    today = _by_host_and_day(cause for cause in recent if abs(now - cause.began) < DAY)
    a_week = max(AIM * min(watched_days, REMEMBERED_DAYS), 1) * budget
    # Ranking alone would admit every cause that beats the earlier ones, and so pass the budget.
    spent = sum(score < MEDIUM for score in today) >= budget
    return max(
        MEDIUM if spent else 1.0,
        _weakest_allowed(today, budget),
        _weakest_allowed(_by_host_and_day(recent), a_week),
    )


def _by_host_and_day(causes: Iterable[Cause]) -> list[float]:
    """The score of each host's strongest cause on each day."""
    strongest: dict[tuple[str, float], float] = {}
    for host, began, score in causes:
        strongest[host, began // DAY] = max(score, strongest.get((host, began // DAY), 0))
    return [*strongest.values()]


def _weakest_allowed(scores: Iterable[float], allowed: float) -> float:
    ranked = [FLAGRANT, *sorted((score for score in scores if score < FLAGRANT), reverse=True)]
    return ranked[int(allowed)] if int(allowed) < len(ranked) else 1.0
