"""The learning policy: what is withheld from the chain, and what is sent to the learner."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags
from pipeline.columns import extended, filtered
from pipeline.detector.policy.contacts import ENDS, FACTS, facts, is_contact
from pipeline.keys import mix
from pipeline.markov import PADDING, TransitionCounts
from pipeline.ranking.batch import Scores
from pipeline.records.kinds import RecordKind, kind_of_batch
from pipeline.signals.behaviour import Behaviour
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories

SUSPECT = 0.9  # a score that is too near the floor to learn from
SAMPLED_RUNS = 16  # one run in this many goes to the learner
RUN_LENGTH = 64  # records of one entity in a row, since the HSMM learns from sequences


class Learned(NamedTuple):
    transitions: TransitionCounts  # learned, under the states' original ids
    withheld: int  # transitions
    samples: pl.DataFrame  # for the learner


def sample_columns(kind: RecordKind) -> list[str]:
    """What the learner reads of a sample's record."""
    ends = ENDS if kind.has_hosts else ()
    return [*dict.fromkeys(("key", "state", "distance", *kind.feature_columns, *ends))]


def added_columns(kind: RecordKind) -> list[str]:
    """What a sample has beside its record."""
    return ["learn", "contact", "number", "clock", *(FACTS if kind.has_hosts else ())]


def what_to_learn(
    seen: Observations,
    behaviour: Behaviour | None,
    trajectories: Trajectories,
    scores: Scores,
    malicious: Flags,
    *,
    withhold: bool,
) -> Learned:
    """The samples are marked `learn`, for the states, or `contact`, for the relations."""
    suspect = (scores.score > SUSPECT) & withhold
    learned = ~(suspect | scores.allowed | malicious)
    source, target = trajectories.window[:, -2:].T
    hop = source != PADDING
    edges = source[hop & learned].astype(np.int64) << 32 | target[hop & learned]
    edges, counts = np.unique(edges, return_counts=True)

    drawn = mix(seen.key, trajectories.step // RUN_LENGTH) % SAMPLED_RUNS == 0
    # What is merely odd stays out of the chain, which all hosts share. It does go to the learner,
    # which founds a state when several hosts have sent the same.
    only_odd = scores.by_kind.get("novel", 0) == scores.score
    odd = suspect & only_odd & scores.reported & ~(scores.allowed | malicious | seen.unanswered)
    sampled = ((learned & drawn) | odd) & seen.modelled
    contact = is_contact(seen, scores.reported) & ~scores.allowed if behaviour else sampled & False
    places = np.flatnonzero(sampled | contact)
    flagged = (scores.flagged & withhold) | malicious
    return Learned(
        TransitionCounts.of(*np.divmod(edges, 1 << 32), counts),
        int(np.sum(hop & ~learned)),
        extended(
            filtered(seen.records[sample_columns(kind_of_batch(seen.records))], sampled | contact),
            learn=sampled[places],
            contact=contact[places],
            number=trajectories.step[places],
            clock=seen.clock[places],
            **(facts(seen, behaviour, flagged, places) if behaviour else {}),
        ),
    )
