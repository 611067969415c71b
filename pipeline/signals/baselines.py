"""How far the measures of states go in ordinary traffic.

Training is cut into stretches of time. A state's ceiling is the highest of their high quantiles,
but at most a few times the level that several stretches reach. So an attack or two in the training
records do not make the next one look ordinary.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats

HIGH_QUANTILE = 0.999
STRETCHES, RECURRING_STRETCHES = 24, 3
MAX_TIMES_RECURRING = 6.0
MIN_ODD_ORDER = 11.0  # nats; sessions that overlap make two or three odd hops


@dataclass(frozen=True)
class StateChange:
    """Maps values of one version's contexts to those of the next version's."""

    heirs: NDArray[np.integer]  # where each old context is now
    new: Flags  # of today's contexts
    parents: NDArray[np.integer]  # for each new one, the old one that its records fell into

    def __call__(self, old: Floats) -> Floats:
        """A new state starts from its parent's value, and a merged one keeps the highest."""
        values = np.zeros(len(self.new))
        values[self.new] = old.take(self.parents, mode="clip")
        np.maximum.at(values, self.heirs, old.take(np.arange(len(self.heirs)), mode="clip"))
        return values


@dataclass(frozen=True)
class Ceilings:
    # For each context. A single value stands for all.
    dwell: Floats = field(default_factory=lambda: np.zeros(1))
    order: float = MIN_ODD_ORDER

    @classmethod
    def fit(cls, measured: pl.DataFrame, contexts: int) -> Self:
        """Fit them to each training record's `context`, `half_hour`, `dwell` and `order`."""
        rank = pl.col("half_hour").rank("dense").cast(pl.Int64)
        measured = measured.with_columns(stretch=(rank - 1) * STRETCHES // rank.max())
        # A short training has few stretches, and so fewer need to agree.
        recurring = max(RECURRING_STRETCHES * measured["stretch"].n_unique() // STRETCHES, 1)
        order = measured["order"].quantile(HIGH_QUANTILE, "higher") or 0.0
        return cls(_dwell_by_state(measured, contexts, recurring), max(order, MIN_ODD_ORDER))

    def remapped(self, change: StateChange) -> Self:
        return replace(self, dwell=change(self.dwell))


def _dwell_by_state(measured: pl.DataFrame, contexts: int, recurring: int) -> Floats:
    levels = pl.col("level").sort(descending=True)
    recurs = levels.slice(recurring - 1, 1).first().fill_null(0)
    found = (
        measured.group_by("context", "stretch")
        .agg(level=pl.col("dwell").quantile(HIGH_QUANTILE, "higher"))
        .group_by("context")
        .agg(level=pl.min_horizontal(levels.first(), MAX_TIMES_RECURRING * recurs))
    )
    ceilings = np.zeros(contexts)
    ceilings[found["context"].to_numpy()] = found["level"].to_numpy()
    return ceilings
