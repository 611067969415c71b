"""The second stage: each entity's sequence, the evidence in it, and what may be learned.

Counting comes before `score` judges, so it is here that a record is found too suspect to learn.
A suspect record is one that the search could still carry over the threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.columns import extended
from pipeline.detector.evidence import EVIDENCE, LARGE_UPLOAD, REACH_CAP, weigh
from pipeline.detector.learning.sampling import in_sample, samples
from pipeline.detector.model.version import Model
from pipeline.detector.policy.episodes import stamp_episodes
from pipeline.detector.policy.habits import grant_excuses
from pipeline.detector.policy.threshold import DAY
from pipeline.detector.settings import Evidence
from pipeline.detector.tracking.table import Claims
from pipeline.detector.tracking.tracker import Tracker
from pipeline.keys import mix
from pipeline.markov import PADDING, TransitionCounts

# Given records with their `cause`, which of them has the user allowed?
Allow = Callable[[pl.DataFrame], Flags]

MEASURES = (
    "dwell", "repeats", "order", "entropy", "duration_surprise",
    "pace", "fan_out", "rhythm", "period",
)  # fmt: skip
CAUSES = pl.Series(EVIDENCE, dtype=pl.Enum(EVIDENCE))
ORDINARY_NOVELTY = 2.0  # novelty is a record's cause only by what it has above this

HOSTILE_EVIDENCE = 1.0  # of pace or fan-out: a flood or a scan
HOSTILE_DWELL = 1000
EXCUSED_BY = 0.5  # an excused record ends this far short of being suspect
INSISTENT = 3  # repeats
BEACON_PROBATION = 7 * DAY


@dataclass(frozen=True)
class Updated:
    trajectories: pl.DataFrame  # for `score`: every record, in order
    transitions: TransitionCounts  # learned, under the states' original ids
    withheld: int  # transitions
    samples: pl.DataFrame | None  # for the learner


def update(
    model: Model,
    tracker: Tracker,
    assigned: pl.DataFrame,
    *,
    learning: bool,
    allow: Allow | None = None,
) -> Updated:
    """Add each record's `window`, `number`, `clock`, signals, `evidence_*`, `excuse`, `cause`,
    `allowed`, and its `episode` with its `episode_end`."""
    claims, signals = tracker.measure(model, assigned)
    evidence = weigh(model, signals)
    if learning:
        evidence["rhythm"][signals["rhythm_age"] > BEACON_PROBATION] = 0
    total = reduce(np.add, evidence.values())
    excess = total + REACH_CAP - model.default_threshold
    suspect = excess > 0
    hostile = (evidence["pace"] + evidence["fan_out"] >= HOSTILE_EVIDENCE) | (
        (signals["dwell"] >= HOSTILE_DWELL) & (evidence["dwell"] > 0)
    )

    trajectories = extended(
        assigned,
        window=signals["window"],
        number=signals["number"],
        clock=signals["clock"],
        cause=causes(evidence),
        **{name: signals[name].astype(np.float32) for name in MEASURES},
        **{f"evidence_{name}": values.astype(np.float32) for name, values in evidence.items()},
    )
    allowed = allow(trajectories) if allow else np.zeros(len(assigned), bool)
    # A beacon has a probation of its own. As a habit, it would excuse all else on its port.
    habitual = suspect & ~allowed & (evidence["rhythm"] == 0)
    excuse = _excuses(
        tracker, signals, habitual, excess, hostile | signals["first_probe"], learning
    )
    open_case = (excess > excuse) | (model.settings.score != "default")
    trajectories = extended(
        trajectories,
        allowed=allowed,
        excuse=excuse.astype(np.float32),
        **_episodes(tracker, claims, signals, evidence, open_case & ~allowed),
    )
    if not learning:
        return Updated(trajectories, TransitionCounts.empty(), 0, None)

    learned = ~allowed & ~((suspect | hostile) & model.settings.withhold)
    source, target = signals["window"][:, -2:].T
    hop = source != PADDING
    # An excused record stays out of the chain, which all hosts share. It does go to the learner,
    # which founds a context when several hosts have been excused the same.
    excused = suspect & (excess <= excuse)
    # Else the first records of each attack, which are not yet suspect, would found one in time.
    insistent = (signals["repeats"] > INSISTENT) & model.settings.withhold
    sampled = (learned & ~insistent & in_sample(signals)) | excused
    return Updated(
        trajectories,
        _counted(source[hop & learned], target[hop & learned]),
        int(np.sum(hop & ~learned)),
        samples(model, assigned, signals, sampled, np.where(allowed, 0, total - excuse)),
    )


def causes(evidence: dict[Evidence, Floats]) -> pl.Series:
    """The evidence that counts most in each record."""
    most, cause = evidence["novelty"] - ORDINARY_NOVELTY, np.zeros(len(evidence["novelty"]), "u1")
    for name, values in evidence.items():
        if name != "novelty":
            cause[values > np.maximum(most, 0)] = EVIDENCE.index(name)
            most = np.maximum(most, values)
    return CAUSES.gather(cause)


def _counted(sources: NDArray[np.int32], targets: NDArray[np.int32]) -> TransitionCounts:
    edges, counts = np.unique(sources.astype(np.int64) << 32 | targets, return_counts=True)
    return TransitionCounts.of(*np.divmod(edges, 1 << 32), counts)


def _excuses(
    tracker: Tracker,
    signals: dict[str, Any],
    which: Flags,
    excess: Floats,
    hostile: Flags,
    learning: bool,
) -> Floats:
    keys = mix(signals["key"][which], signals["port"][which])
    # The evidence of volume has a cap, but an excuse for megabytes must not cover gigabytes.
    severities = excess[which] + np.log(np.maximum(signals["sent"][which] / LARGE_UPLOAD, 1))
    excuses = np.zeros(len(which))
    excuses[which] = (excess[which] + EXCUSED_BY) * grant_excuses(
        tracker.habits.rows,
        *tracker.habits.claim(keys, signals["shard"][which]),
        signals["clock"][which],
        severities,
        hostile[which],
        learning,
    )
    return excuses


def _episodes(
    tracker: Tracker,
    claims: Claims,
    signals: dict[str, Any],
    evidence: dict[Evidence, Floats],
    suspect: Flags,
) -> dict[str, Any]:
    periods = np.where(evidence["rhythm"] > 0, signals["period"], 0.0)
    firsts, starts, ends = stamp_episodes(
        tracker.entities.rows, *claims, suspect, signals["number"], signals["clock"], periods
    )
    episodes = mix(signals["key"], firsts, starts.view(np.int64)) * suspect
    return {"episode": episodes, "episode_end": ends}
