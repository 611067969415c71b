"""The alert policy: which records are suspect, which are excused, and which join an episode."""

from dataclasses import dataclass

from pipeline.arrays import Flags, Floats
from pipeline.detector.evidence import Advised, Weighed
from pipeline.detector.policy.episodes import Episodes, episodes
from pipeline.detector.policy.habits import excuses
from pipeline.signals.observations import Observations
from pipeline.signals.reach import REACH_CAP

HOSTILE = 1.0  # hostility, from which a record is never learned or excused


@dataclass(frozen=True)
class Verdicts:
    advice: Advised
    allowed: Flags  # by the user
    suspect: Flags  # the search could still carry it over the threshold
    hostile: Flags
    excused: Flags  # suspect, but its entity's habit
    excuse: Floats
    score: Floats  # the default one, before the search
    episodes: Episodes


def decide(
    seen: Observations, weighed: Weighed, allowed: Flags, threshold: float, by_default: bool
) -> Verdicts:
    """Unless records are flagged `by_default` score, any may be, so all of them join episodes."""
    total, advice = weighed.total, weighed.advice()
    excess = total + REACH_CAP - threshold
    suspect, hostile = excess > 0, weighed.hostility >= HOSTILE
    habitual = suspect & ~allowed & ~advice.no_habit
    excuse = excuses(seen, habitual, excess, advice.severity, hostile | advice.inexcusable)
    unexcused = excess > excuse
    return Verdicts(
        advice=advice,
        allowed=allowed,
        suspect=suspect,
        hostile=hostile,
        excused=suspect & ~unexcused,
        excuse=excuse,
        score=total - excuse,
        episodes=episodes(seen, (unexcused | (not by_default)) & ~allowed, advice.period),
    )
