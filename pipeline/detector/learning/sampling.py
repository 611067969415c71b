"""What `update` sends to the learner."""

from typing import Any

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.columns import extended
from pipeline.compiled import compiled
from pipeline.detector.model.version import Model
from pipeline.detector.policy.threshold import LOWEST, MARGIN, SPELL
from pipeline.keys import Keys, mix

SAMPLED = 16  # one run in this many goes to the learner
SAMPLE_RUN = 64  # records of one entity in a row, since the HSMM learns from sequences
RIVAL_BITS = 10


def in_sample(signals: dict[str, Any]) -> Flags:
    chosen: Flags = mix(signals["key"], signals["number"] // SAMPLE_RUN) % SAMPLED == 0
    return chosen


def samples(
    model: Model, assigned: pl.DataFrame, signals: dict[str, Any], sampled: Flags, peak: Floats
) -> pl.DataFrame:
    """The `sampled` records, marked `learn`, and those whose `peak` may move the threshold."""
    watched = peak > LOWEST * model.calibration.trained("default", model.settings.budget) - MARGIN
    places = np.flatnonzero(sampled | _highest(signals["key"], signals["clock"], peak, watched))
    added = {"number": signals["number"], "clock": signals["clock"], "peak": peak * watched}
    return extended(
        assigned[places],
        learn=sampled[places],
        **{name: values[places] for name, values in added.items()},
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
