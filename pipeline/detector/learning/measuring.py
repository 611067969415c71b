"""The measures of states in the training records: their ceilings, and the held-out scores."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.ahead import ahead
from pipeline.arrays import Flags, Integers
from pipeline.columns import extended
from pipeline.detector.model.version import Model
from pipeline.detector.policy.threshold import ODDNESS, half_hours
from pipeline.detector.stages.assign import locate
from pipeline.detector.stages.score import SCORES
from pipeline.detector.tracking.description import Description
from pipeline.detector.tracking.tracker import Tracker
from pipeline.ranking.batch import Policy
from pipeline.ranking.findings import Ranking
from pipeline.ranking.oddness import of_states
from pipeline.signals.baselines import Ceilings
from pipeline.signals.metrics import search
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories, follow
from pipeline.spool import Spool

SAMPLED = 200_000  # records, drawn evenly
OF_A_STATE = 3000  # records; a rare state gives this many besides, or all that it has


def ceilings(model: Model, records: Spool, chosen: Flags, in_each_state: Integers) -> Ceilings:
    """Fit the ceilings to a sample of the `chosen` records, given their count in each state."""
    each = min(OF_A_STATE, SAMPLED / len(in_each_state))
    shares = np.maximum(each / np.maximum(in_each_state, 1), SAMPLED / in_each_state.sum())
    random, parts = np.random.default_rng(0), []
    for seen, found, places in _followed(model, records):
        drawn = chosen[places] & (random.random(len(seen)) < shares[found.context])
        measures = {"dwell": found.oddness.dwell, "order": found.oddness.order}
        parts.append(
            pl.DataFrame({"context": found.context, "clock": seen.clock, **measures}).filter(drawn)
        )
    return Ceilings.fit(pl.concat(parts).with_columns(half_hours()), len(in_each_state))


def held_out_scores(model: Model, records: Spool, held_out: Flags) -> Spool:
    """The papers' scores of the `held_out` records, and each one's `place` in its batch."""
    scored = Spool()
    papers = [score.cast(pl.Float32).alias(n) for n, score in SCORES.items() if n != "default"]
    for seen, found, places in _followed(model, records):
        ranking = Ranking.of(len(seen), of_states(seen, found, {}, {}), model.ignored, nats=1.0)
        own = {"key": seen.key, "clock": seen.clock, "context": found.context}
        own[ODDNESS] = ranking.highest()
        rows = pl.DataFrame(own | found.oddness._asdict()).with_row_index("place")
        metrics = search(model, found.window[held_out[places]])
        rows = extended(rows.filter(held_out[places]), **metrics._asdict())
        scored.append(rows.select("place", *own, *papers))
    return scored


def _followed(model: Model, records: Spool) -> Iterator[tuple[Observations, Trajectories, slice]]:
    tracker, policy = Tracker(model), Policy()
    prepared = (
        (locate(model, batch), Description.of(batch), places)
        for batch, places in records.with_places()
    )
    for located, description, places in ahead(prepared):
        seen, _ = tracker.observe(located, model.relations, policy, False, description)
        yield seen, follow(model, seen), places
