"""The second stage: each entity's sequence, the evidence in it, and what may be learned.

Transitions are counted here, before `score` has searched. So this stage must itself find the
records that are too suspect to learn: those that the search could still carry over the threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.arrays import Flags
from pipeline.columns import extended
from pipeline.detector.evidence import measure, weigh
from pipeline.detector.model.version import Model
from pipeline.detector.policy.verdicts import decide
from pipeline.detector.policy.withholding import lessons
from pipeline.detector.tracking.tracker import Tracker
from pipeline.markov import TransitionCounts

# Given records with their `cause`, which of them has the user allowed?
Allow = Callable[[pl.DataFrame], Flags]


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
    """Add each record's `window`, `number`, `clock`, published measures, `cause`, `evidence_*`,
    `allowed`, `excuse`, and its `episode` with its `episode_end`."""
    settings, present = model.settings, set(assigned.columns)
    seen = tracker.observe(model, assigned, learning)
    signals = (signal for signal in model.baseline.signals.values() if not signal.searches)
    readings = measure(signals, seen, model.record_kind.has_hosts)
    weighed = weigh(readings, seen, settings.ignore)
    records = extended(
        assigned,
        window=seen.window,
        number=seen.number,
        clock=seen.clock,
        **{
            name: getattr(measures, name).astype(np.float32)
            for signal, measures in readings
            for name in signal.published
            if name not in present
        },
        **weighed.columns(),
    )
    allowed = allow(records) if allow else np.zeros(len(records), bool)
    verdicts = decide(seen, weighed, allowed, model.default_threshold, settings.score == "default")
    records = extended(
        records,
        allowed=allowed,
        excuse=verdicts.excuse.astype(np.float32),
        episode=verdicts.episodes.ids,
        episode_end=verdicts.episodes.ends,
    )
    if not learning:
        return Updated(records, TransitionCounts.empty(), 0, None)
    trained = model.calibration.trained("default", settings.budget)
    return Updated(records, *lessons(seen, verdicts, settings.withhold, trained))
