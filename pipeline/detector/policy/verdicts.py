"""The alert policy: which records are suspect, which are excused, and which join an episode."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.detector.evidence import Advised, Weighed
from pipeline.detector.policy import episodes
from pipeline.detector.policy.episodes import Episodes
from pipeline.detector.policy.port_habits import excused_on_port
from pipeline.signals.hop import LATERAL
from pipeline.signals.observations import CHANNELS, Column, Observations, Rows, State
from pipeline.signals.registry import SIGNALS

OPENING_SCORES = State(CHANNELS, [Column("opening_score", "f4")])

SUSPECT = 0.92  # a score that is too near the threshold to learn from
HOSTILE = 0.8  # hostility, from which a record is never learned or excused
EXCUSED = 0.85  # the score of a record that a habit excuses


@dataclass(frozen=True)
class Verdicts:
    advice: Advised
    allowed: Flags  # by the user
    malicious: Flags  # as the user has confirmed
    suspect: Flags
    hostile: Flags
    inexcusable: Flags  # suspect, of something that never becomes a habit
    excused: Flags  # suspect, but its relation's habit
    excuse: Floats  # what that takes off its score
    score: Floats  # the default one, before any excuse
    carried: Floats  # the score that a later row has from the row that opened its connection
    episodes: Episodes


def decide(
    seen: Observations, weighed: Weighed, allowed: Flags, malicious: Flags, chosen: Flags | None
) -> Verdicts:
    """`chosen` are the records that another score than the default flags, if one is selected."""
    score, advice = weighed.score.astype(float), weighed.advice()
    suspect, hostile = score > SUSPECT, weighed.hostility >= HOSTILE
    lasting = weighed.highest(n for n in weighed.evidence if not SIGNALS[n].kind.habitual)
    inexcusable = suspect & (hostile | malicious | advice.inexcusable | (lasting > SUSPECT))
    habitual = suspect & ~inexcusable & ~allowed
    vague = habitual & (_SHOWN[weighed.causes] == episodes.VAGUE)
    excused = (habitual & (score <= seen.familiar.excused)) | excused_on_port(seen, vague)

    if chosen is None:
        shown = _SHOWN[weighed.causes] * ((score > 1) & ~excused & ~allowed)
    else:
        shown = np.uint8(episodes.VAGUE) * (chosen & ~allowed)
    # Under another score every attack is mere oddness, and the next one is news.
    recurs = episodes.RECURS if chosen is None else 0.0
    return Verdicts(
        advice=advice,
        allowed=allowed,
        malicious=malicious,
        suspect=suspect,
        hostile=hostile,
        inexcusable=inexcusable,
        excused=excused,
        excuse=(score - EXCUSED) * excused,
        score=score,
        carried=_carry(*seen.channels, seen.opens, np.where(excused, EXCUSED, score)),
        episodes=episodes.episodes(seen, shown, advice.subject, advice.quiet, recurs),
    )


@compiled
def _carry(channels: Rows, slots: Integers, fresh: Flags, opens: Flags, scores: Floats) -> Floats:
    """No higher than the threshold, so that a connection is flagged once."""
    carried = np.zeros(len(scores))
    for record in range(len(slots)):
        channel = channels[slots[record]]
        if opens[record] or fresh[record]:
            channel["opening_score"] = min(scores[record], 1)
        else:
            carried[record] = channel["opening_score"]
    return carried


def _shown(signal: str) -> int:
    kind = SIGNALS[signal].kind
    if kind.of_host:
        return episodes.SCAN
    if kind is LATERAL:
        return episodes.HOP
    return episodes.WITH_PEER if kind.specific else episodes.VAGUE


_SHOWN = np.array([_shown(name) for name in SIGNALS], np.uint8)
