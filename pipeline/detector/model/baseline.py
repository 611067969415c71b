"""What training showed to be ordinary: each context's support, and each signal's own baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar, cast

import numpy as np
from pydantic import PlainValidator

from pipeline.arrays import Floats
from pipeline.detector.model.archive import validated
from pipeline.signals.baselines import PerState, StateChange, Training
from pipeline.signals.interface import Signal
from pipeline.signals.registry import SIGNALS
from pipeline.states.contexts import Contexts

Wanted = TypeVar("Wanted", bound=Signal[Any])


def _registered(stored: Mapping[str, Any]) -> dict[str, Signal[Any]]:
    """Today's signals. One that was not stored has its default, and an unknown one is dropped."""
    return {name: validated(signal, dict(stored).get(name, {})) for name, signal in SIGNALS.items()}


@dataclass(frozen=True)
class Baseline:
    # For each context, from 0 to 1: how far it vouches for the records near it. It does not grow
    # with later traffic, or whatever went on for long enough would become normal.
    support: Floats
    signals: Annotated[dict[str, Any], PlainValidator(_registered)]  # in the registry's order

    @classmethod
    def unfitted(cls, support: Floats) -> Self:
        return cls(support, {name: signal() for name, signal in SIGNALS.items()})

    def of(self, signal: type[Wanted]) -> Wanted:
        return cast(Wanted, self.signals[signal.name])

    def fit(self, training: Training) -> Self:
        return type(self)(self.support, {n: s.fit(training) for n, s in self.signals.items()})

    def remap_states(self, before: Contexts, after: Contexts, merged: Mapping[int, int]) -> Self:
        """For a changed set of states. A new one has full support: several hosts founded it."""
        new = ~np.isin(after.ids, before.ids)
        change = StateChange(
            heirs=np.searchsorted(after.ids, [merged.get(s, s) for s in before.ids.tolist()]),
            new=new,
            parents=before.nearest(after.means[new])[0],
        )
        support = np.where(new, 1.0, change(PerState(self.support)).values)
        return type(self)(support, {n: s.remap_states(change) for n, s in self.signals.items()})
