"""The second stage: what each entity does, how that ranks, and what may be learned from it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from pipeline.columns import extended, filtered, without
from pipeline.detector.model.version import Model
from pipeline.detector.policy.withholding import what_to_learn
from pipeline.detector.stages.score import EVIDENCE, selected_score
from pipeline.detector.tracking.assembly import row_counts
from pipeline.detector.tracking.description import Description
from pipeline.detector.tracking.tracker import Tracker
from pipeline.markov import TransitionCounts
from pipeline.ranking.batch import Allow, Indicators, Policy, Scores, Selected, rank
from pipeline.signals import behaviour as behaviours
from pipeline.signals import states
from pipeline.signals.behaviour import Behaviour
from pipeline.signals.observations import Observations

# Under one of the papers' own scores, all alerts have one kind. For path scores it is "order".
_KIND_OF_SCORE = {"distance": "novel", "dwell": "streak", "duration": "streak"}
_CAUSES = pl.Series([*EVIDENCE, None])


@dataclass(frozen=True)
class Updated:
    trajectories: pl.DataFrame  # for `score`: every record but the lookups, in order
    findings: pl.DataFrame  # for the grouper and the history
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
    indicators: Indicators | None = None,
    description: Description | None = None,
) -> Updated:
    """Add each record's `window`, `number`, `clock`, measures, `evidence_*`, `ranked` score,
    whether it is `flagged` or `allowed`, and the `cause`: the kind that it shows most, if any."""
    policy = Policy(model.ignored, model.zones, allow, confirmed, indicators)
    seen, malicious = tracker.observe(
        assigned, model.relations, policy, model.knows_relations, description
    )
    behaviour = behaviours.measure(seen) if model.record_kind.has_hosts else None
    trajectories = states.follow(model, seen)
    measures = trajectories.oddness._asdict() | _published(seen, behaviour)
    records = extended(
        without(seen.records, *measures),
        window=trajectories.window,
        number=seen.number,
        clock=seen.clock,
        opens=seen.opens,
        modelled=seen.modelled,
        duplicate=seen.duplicate,
        **{name: values.astype(np.float32) for name, values in measures.items()},
    )
    selected = None
    if (chosen := model.settings.score) != "default":
        kind = _KIND_OF_SCORE.get(chosen, "order")
        selected = Selected(kind, selected_score(model, records), model.threshold)
    ranked = partial(rank, nats=model.nats, selected=selected)
    scores = ranked(seen, behaviour, trajectories, model.relations, policy, malicious)
    records = _with_scores(records, scores)

    flows = ~seen.lookup
    if not flows.all():
        records = filtered(records, flows)
    counts = row_counts(records, seen.opens[flows], seen.duplicate[flows], seen.incidental[flows])
    counts["evicted"] = seen.evicted
    if not learning:
        return Updated(records, scores.findings, TransitionCounts.empty(), 0, None, counts)
    withhold = model.settings.withhold
    learned = what_to_learn(seen, behaviour, trajectories, scores, malicious, withhold=withhold)
    return Updated(records, scores.findings, *learned, counts)


def _published(seen: Observations, behaviour: Behaviour | None) -> dict[str, np.ndarray]:
    names = ("pace", "fan_out", "rhythm", "period", "uploaded", "spread")
    if behaviour is None:
        return dict.fromkeys(names, np.zeros(len(seen)))
    others = {"period": behaviour.rhythm.period, "spread": behaviour.spread.visited}
    return {name: (behaviour.levels | others)[name] for name in names}


def _with_scores(records: pl.DataFrame, scores: Scores) -> pl.DataFrame:
    nothing = np.zeros(len(records), np.float32)
    evidence = {kind: scores.by_kind.get(kind, nothing) for kind in EVIDENCE}
    # Ties go by a fixed order, so that a cause does not depend on what else is in the batch.
    causes = np.zeros(len(records), np.uint32)
    for place, kind in enumerate(EVIDENCE):
        if kind in scores.by_kind:
            np.maximum(causes, (evidence[kind] == scores.score) * np.uint32(place), out=causes)
    causes[scores.score == 0] = len(EVIDENCE)
    return extended(
        records,
        ranked=scores.score,
        flagged=scores.flagged,
        allowed=scores.allowed,
        cause=_CAUSES[causes],
        **{f"evidence_{kind}": values for kind, values in evidence.items()},
    )
