"""The budget: a cause gets an alert only if it ranks among the strongest of the last days.

So the number of alerts follows the budget on any network. One host counts once, an outbreak is one
cause, and what is flagrant neither counts nor is held back. None of them can hide another attack.
"""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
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


def threshold(causes: Floats, now: float, budget: float, watched_days: float) -> float:
    """The score that a new cause must pass, given the others. It lies between 1 and FLAGRANT.

    `causes` has three rows: a key of each cause's host and day, when it began, and its score.
    """
    host_days, began, scores = causes.take(np.argsort(causes[0]), axis=1)
    starts = np.flatnonzero(np.append(True, host_days[1:] != host_days[:-1])[: len(host_days)])
    age = np.abs(now - began)

    def by_host_and_day(days: int) -> Floats:
        """The score of each host's strongest cause on each day."""
        strongest = np.maximum.reduceat(np.where(age < days * DAY, scores, -np.inf), starts)
        return strongest[strongest > -np.inf]

    today = by_host_and_day(1)
    a_week = max(AIM * min(watched_days, REMEMBERED_DAYS), 1) * budget
    # Ranking alone would admit every cause that beats the earlier ones, and so pass the budget.
    spent = np.count_nonzero(today < MEDIUM) >= budget
    return max(
        MEDIUM if spent else 1.0,
        _weakest_allowed(today, budget),
        _weakest_allowed(by_host_and_day(REMEMBERED_DAYS), a_week),
    )


def _weakest_allowed(scores: Floats, allowed: float) -> float:
    ranked = np.append(FLAGRANT, np.sort(scores[scores < FLAGRANT])[::-1])
    return float(ranked[int(allowed)]) if int(allowed) < len(ranked) else 1.0
