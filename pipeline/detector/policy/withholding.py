"""The learning policy: what is withheld from the chain, and what is sent to the learner."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.columns import extended
from pipeline.compiled import compiled
from pipeline.detector.evidence import CAUSES, Weighed
from pipeline.detector.policy.contacts import ENDS, FACTS, facts
from pipeline.detector.policy.threshold import LOWEST, SPELL, VAGUE_MARGIN
from pipeline.detector.policy.verdicts import Verdicts
from pipeline.keys import Keys, mix
from pipeline.markov import PADDING, TransitionCounts
from pipeline.records.kinds import RecordKind, kind_of_batch
from pipeline.relations.schema import CONTACT
from pipeline.signals.observations import Observations
from pipeline.signals.registry import SIGNALS

SAMPLED = 16  # one run in this many goes to the learner
SAMPLE_RUN = 64  # records of one entity in a row, since the HSMM learns from sequences
RIVAL_BITS = 10
# The columns that a sample has beside its record's.
SAMPLE_DEFAULTS = {
    **{name: pl.lit(0).cast(CONTACT[name]) for name in FACTS},
    **dict.fromkeys(("learn", "contact"), pl.lit(False)),
    "cause": pl.lit(CAUSES[0]),
    "number": pl.lit(0, pl.Int64),
    **dict.fromkeys(("clock", "peak"), pl.lit(0.0)),
}


class Lessons(NamedTuple):
    transitions: TransitionCounts  # learned, under the states' original ids
    withheld: int  # transitions
    samples: pl.DataFrame  # for the learner


def sample_columns(kind: RecordKind) -> list[str]:
    """What the learner reads of a sample's record."""
    ends = ENDS if kind.has_hosts else ()
    return [*dict.fromkeys(("key", "state", "distance", *kind.feature_columns, *ends))]


def lessons(
    seen: Observations, weighed: Weighed, verdicts: Verdicts, contact: Flags, *, withhold: bool
) -> Lessons:
    """The samples are marked `learn`, or `contact`, or have a `peak` that may move a threshold."""
    advice = verdicts.advice
    unsafe = verdicts.suspect | verdicts.hostile | advice.withheld
    judged = verdicts.allowed | verdicts.malicious  # by the user, so they teach nothing
    learned = ~judged & ~(unsafe & withhold)
    drawn = mix(seen.key, seen.step // SAMPLE_RUN) % SAMPLED == 0
    # An excused record stays out of the chain, which all hosts share. It does go to the learner,
    # which founds a context when several hosts have been excused the same.
    sampled = (learned & drawn & ~(advice.unsampled & withhold)) | verdicts.excused
    sampled &= seen.modelled
    source, target = seen.window[:, -2:].T
    hop = source != PADDING
    edges = source[hop & learned].astype(np.int64) << 32 | target[hop & learned]
    edges, counts = np.unique(edges, return_counts=True)

    high = (verdicts.score > LOWEST / VAGUE_MARGIN) & ~judged & ~verdicts.excused
    thresholds = np.array([weighed.thresholds.get(name, 1.0) for name in SIGNALS])
    peak = verdicts.score * thresholds[weighed.causes] * high
    highest = _highest(mix(seen.key, weighed.causes), seen.clock, peak, high)
    contact = contact & ~judged
    places = np.flatnonzero(sampled | contact | highest)
    added = facts(seen, weighed.measured(FACTS)) | {
        "learn": sampled,
        "contact": contact,
        "number": seen.step,
        "clock": seen.clock,
        "peak": peak,
        "suspect": unsafe & ~verdicts.excused & withhold,
        "hostile": verdicts.inexcusable & withhold,
        "oddity": (verdicts.score * (verdicts.suspect & ~verdicts.inexcusable)).astype(np.float32),
    }
    return Lessons(
        TransitionCounts.of(*np.divmod(edges, 1 << 32), counts),
        int(np.sum(hop & ~learned)),
        extended(
            seen.records[sample_columns(kind_of_batch(seen.records))][places],
            cause=CAUSES.gather(weighed.causes[places]).cast(pl.String),
            **{name: values[places] for name, values in added.items()},
        ),
    )


@compiled
def _highest(keys: Keys, clocks: Floats, peaks: Floats, watched: Flags) -> Flags:
    """The watched records, less most of those that another of their entity and spell outdoes."""
    kept = np.zeros(len(keys), np.bool_)
    best = np.full(1 << RIVAL_BITS, -1)  # the highest record so far, by a few bits of the key
    for record in np.flatnonzero(watched):
        place = keys[record] >> np.uint64(64 - RIVAL_BITS)
        rival = best[place]
        alike = rival >= 0 and keys[rival] == keys[record]
        alike = alike and clocks[rival] // SPELL == clocks[record] // SPELL
        if not alike or peaks[record] > peaks[rival]:
            kept[rival] &= not alike
            kept[record], best[place] = True, record
    return kept
