"""The second stage: each entity's sequence, the evidence in it, and what may be learned."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.alerts.kinds import with_kinds, with_own_peers
from pipeline.arrays import Flags
from pipeline.columns import extended
from pipeline.detector.evidence import measure, weigh
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import reported
from pipeline.detector.policy.verdicts import decide
from pipeline.detector.policy.withholding import lessons
from pipeline.detector.stages.score import selected_score
from pipeline.detector.tracking.assembly import row_counts
from pipeline.detector.tracking.tracker import Tracker
from pipeline.markov import TransitionCounts
from pipeline.signals.registry import PUBLISHED, QUOTED

# Given records with their `kind`, which has the user allowed, or confirmed as malicious?
Allow = Callable[[pl.DataFrame], Flags]


@dataclass(frozen=True)
class Updated:
    trajectories: pl.DataFrame  # for `score`: every record, in order
    transitions: TransitionCounts  # learned, under the states' original ids
    withheld: int  # transitions
    samples: pl.DataFrame | None  # for the learner
    counts: dict[str, int]  # of rows turned, joined and repeated, and of costly evictions


def update(
    model: Model,
    tracker: Tracker,
    assigned: pl.DataFrame,
    *,
    learning: bool,
    allow: Allow | None = None,
    confirmed: Allow | None = None,
) -> Updated:
    """Add each record's `window`, `number`, `clock`, measures, `cause`, `evidence_*`, `allowed`,
    `excuse`, its `episode` with its `episode_end`, and what correlating hosts takes."""
    settings, has_hosts = model.settings, model.record_kind.has_hosts
    seen = tracker.observe(model, assigned)
    signals = (signal for signal in model.baseline.signals.values() if not signal.searches)
    readings = measure(signals, seen, has_hosts)
    weighed = weigh(readings, seen, model.signal_thresholds, model.silent_signals)
    measures = weighed.measured({*PUBLISHED, *QUOTED} - set(assigned.columns))
    records = extended(
        seen.records,
        window=seen.window,
        number=seen.number,
        clock=seen.clock,
        opens=seen.opens,
        modelled=seen.modelled,
        duplicate=seen.duplicate,
        peer_clients=seen.familiar.other_clients.astype(np.int32),
        peer_first_seen=pl.Series(seen.familiar.server_first_seen, nan_to_null=True),
        **{name: values.astype(np.float32) for name, values in measures.items()},
        **weighed.columns(),
    )
    if has_hosts:
        records = with_own_peers(records)
    allowed, malicious = (
        ask(with_kinds(records)) if ask else np.zeros(len(records), bool)
        for ask in (allow, confirmed)
    )
    allowed &= ~malicious
    # An episode must know which records are flagged, so another score is computed here as well.
    chosen = (
        None if settings.score == "default" else selected_score(model, records) > model.threshold
    )
    verdicts = decide(seen, weighed, allowed, malicious, chosen)
    told = reported(seen, verdicts.score)
    # Of the probes from inside, only a host's very first record can be one of a forged flood.
    telling = seen.inbound | ~seen.unanswered | (seen.number == 0)
    watched = told.settled | (verdicts.advice.watched & telling)
    records = extended(
        records,
        allowed=allowed,
        excuse=verdicts.excuse.astype(np.float32),
        carried=verdicts.carried.astype(np.float32),
        episode=verdicts.episodes.ids,
        episode_end=verdicts.episodes.ends,
        settled=told.settled,
        watched=watched & ~allowed & (chosen is None),
    )
    counts = row_counts(assigned, seen.opens, seen.duplicate) | {"evicted": seen.evicted}
    if not learning:
        return Updated(records, TransitionCounts.empty(), 0, None, counts)
    learned = lessons(seen, weighed, verdicts, told.contact, withhold=settings.withhold)
    return Updated(records, *learned, counts)
