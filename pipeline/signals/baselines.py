"""What signals build their baselines from: how far a measure goes in ordinary traffic.

Training is cut into stretches of time. A ceiling is the highest of their high quantiles, but at
most a burst above the level that several stretches reach, or a crowd of entities. So an attack or
two in the training records do not vouch for the next.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags

QUANTILE = 0.999
STRETCHES = 24
RECURRENCES = 3  # stretches that must reach a level
STRETCHES_A_RECURRENCE = 6  # short training has few stretches, and so needs fewer recurrences
CROWD = 0.1  # of all entities
BURST = 6.0  # times the recurring level
FEW = 200  # records


@dataclass(frozen=True)
class PerState:
    """One value, or one row of values, for each context. A single one stands for all."""

    values: NDArray[Any]

    def __getitem__(self, contexts: NDArray[np.integer]) -> NDArray[Any]:
        return self.values.take(contexts, axis=0, mode="clip")


ZEROS = PerState(np.zeros(1))


@dataclass(frozen=True)
class StateChange:
    """From one version's contexts to the next one's, by their places."""

    heirs: NDArray[np.integer]  # where each old context is now
    new: Flags  # of today's contexts
    parents: NDArray[np.integer]  # for each new one, the old one that its records fell into

    def __call__(self, old: PerState) -> PerState:
        """A new state starts from its parent's value, and a merged one keeps the highest."""
        values = np.zeros((len(self.new), *old.values.shape[1:]), old.values.dtype)
        values[self.new] = old[self.parents]
        np.maximum.at(values, self.heirs, old[np.arange(len(self.heirs))])
        return PerState(values)


class Training:
    """The training records, with a column for each trait and each measure of every signal.

    They may be a sample: an `even` one of this `share`, and more of the states that are rare.
    """

    def __init__(
        self, records: pl.DataFrame, contexts: int, spell: pl.Expr, share: float = 1.0
    ) -> None:
        rank = spell.rank("dense").cast(pl.Int64)
        self._by_state = records.with_columns(stretch=(rank - 1) * STRETCHES // rank.max())
        self.records = self._by_state if share == 1 else self._by_state.filter("even")
        self._few = math.ceil(FEW * share)
        self.contexts = contexts
        stretches = self.records["stretch"].n_unique()
        self._recurrences = min(RECURRENCES, 1 + stretches // STRETCHES_A_RECURRENCE)
        self._crowd = max(RECURRENCES, int(CROWD * records["key"].n_unique()))

    def ceilings(self, measure: pl.Expr) -> PerState:
        """In each state."""
        levels = pl.concat(
            self._by_state.group_by("context", part)
            .agg(level=_high(measure))
            .group_by("context")
            .agg(level=_recurring(needed))
            for part, needed in (("stretch", self._recurrences), ("key", self._crowd))
        )
        found = levels["level"].fill_null(0).to_numpy()
        ceilings = np.zeros(self.contexts, found.dtype)
        np.maximum.at(ceilings, levels["context"].to_numpy(), found)
        return PerState(ceilings)

    def ceiling(self, measure: pl.Expr) -> float:
        """One for all states."""
        levels = self.records.group_by("stretch").agg(level=_high(measure))
        return float(levels.select(_recurring(self._recurrences)).item() or 0)

    def rare_level(self, surprise: pl.Expr) -> float:
        """For measures in nats, which do not burst: a level that only a few records pass.

        A quantile alone would leave a large network many such records a day. They would lift
        the threshold, and so hide what the other signals see.
        """
        few = surprise.filter(surprise.is_finite()).top_k(self._few).min()
        return float(self.records.select(pl.max_horizontal(_high(surprise), few)).item() or 0)


def _high(measure: pl.Expr) -> pl.Expr:
    return measure.filter(measure.is_finite()).quantile(QUANTILE, "higher")


def _recurring(rank: int) -> pl.Expr:
    levels = pl.col("level").sort(descending=True, nulls_last=True)
    return pl.min_horizontal(levels.first(), BURST * levels.slice(rank - 1, 1).first().fill_null(0))
