"""Unfamiliar: ports, services and outcomes that training never showed."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.signals.baselines import ZEROS, PerState, StateChange, Training
from pipeline.signals.interface import Signal, amount_strength
from pipeline.signals.novelty import NOVEL
from pipeline.signals.observations import Observations, Traits

LEAST = 2.5  # new values; a new port with a new service stays under it
DOUBLED_AT = 10.0  # times that, which no record reaches
TO_A_STRANGER = 3.0  # times as telling, in an exchange with an outside peer that nobody uses


class Measures(NamedTuple):
    unfamiliar: Floats  # the summed surprise of the record's new values
    exchange: Flags  # both ends sent data, and not for names or the time


@dataclass(frozen=True)
class Unfamiliar(Signal[Measures]):
    name = "unfamiliar"
    kind = NOVEL
    measures = Measures
    of_states = True
    published = ("unfamiliar",)

    ceilings: PerState = ZEROS

    def measure(self, seen: Observations) -> Measures:
        return Measures(
            seen.records["unfamiliar"].to_numpy(),
            (seen.sent > 0) & (seen.received > 0) & ~seen.housekeeping,
        )

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("unfamiliar")))

    def remap_states(self, change: StateChange) -> Self:
        """Several hosts founded a new state, so its ports and services are no longer unfamiliar.

        That holds for that state alone: it is not handed on when the state merges into another.
        """
        vouching = np.isinf(self.ceilings.values)
        ceilings = change(PerState(np.where(vouching, 0, self.ceilings.values)))
        doubted = change(PerState(~vouching)).values
        ceilings.values[change.new | ~doubted] = np.inf
        return replace(self, ceilings=ceilings)

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        evidence: Floats = np.maximum(measured.unfamiliar - self.ceilings[traits.context], 0)
        familiar = traits.familiar
        outward = measured.exchange & ~(traits.internal | traits.inbound) & familiar.ready
        evidence[outward & familiar.new_pair & (familiar.other_clients == 0)] *= TO_A_STRANGER
        return amount_strength(evidence, np.full(len(evidence), LEAST), DOUBLED_AT)
