"""What training showed of each state: how far it is supported, and how far its measures go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from pipeline.arrays import Floats
from pipeline.signals.baselines import Ceilings, StateChange
from pipeline.states.contexts import Contexts


@dataclass(frozen=True)
class Baseline:
    # For each context, from 0 to 1: how far it vouches for the records near it. It does not grow
    # with later traffic, or whatever went on for long enough would become normal.
    support: Floats
    ceilings: Ceilings = field(default_factory=Ceilings)

    def remap_states(self, before: Contexts, after: Contexts, merged: Mapping[int, int]) -> Self:
        """For a changed set of states. A new one has full support: several hosts founded it."""
        new = ~np.isin(after.ids, before.ids)
        change = StateChange(
            heirs=np.searchsorted(after.ids, [merged.get(s, s) for s in before.ids.tolist()]),
            new=new,
            parents=before.nearest(after.means[new])[0],
        )
        return type(self)(np.where(new, 1.0, change(self.support)), self.ceilings.remapped(change))
