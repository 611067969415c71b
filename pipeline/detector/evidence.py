"""Running the signals on a batch: their measures, their evidence, and the cause."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.keys import Keys
from pipeline.signals.interface import Signal
from pipeline.signals.observations import Observations, Traits
from pipeline.signals.registry import JUDGES, SIGNALS

EVIDENCE = JUDGES
CAUSES = pl.Series(list(SIGNALS), dtype=pl.Enum(list(SIGNALS)))

_FLAGS = {
    name
    for signal in SIGNALS.values()
    for name, annotation in get_type_hints(signal.measures).items()
    if annotation == Flags
}


class Reading(NamedTuple):
    signal: Signal[Any]
    measures: Any  # of the signal's own type


class Advised(NamedTuple):
    """Every signal's `Advice` together: a flag that any of them set, and the highest number."""

    withheld: Flags
    unsampled: Flags
    inexcusable: Flags
    watched: Flags
    quiet: Floats
    subject: Keys


@dataclass(frozen=True)
class Weighed:
    readings: list[Reading]
    evidence: dict[str, NDArray[Any]]  # by signal; above 1, it flags the record
    thresholds: Mapping[str, float]  # by which each strength was divided

    @cached_property
    def score(self) -> NDArray[np.float32]:
        return reduce(np.maximum, self.evidence.values())

    @cached_property
    def causes(self) -> NDArray[np.uint8]:
        """Places in CAUSES. The most specific signal that flags a record, or else the strongest."""
        causes, names = np.zeros(len(self.score), np.uint8), list(SIGNALS)
        for name, values in reversed(self.evidence.items()):
            causes[values == self.score] = names.index(name)
        for name in sorted(self.evidence, key=lambda name: -SIGNALS[name].kind.rank):
            if SIGNALS[name].kind.specific:
                causes[self.evidence[name] > 1] = names.index(name)
        return causes

    def highest(self, names: Iterable[str]) -> NDArray[np.float32]:
        return reduce(np.maximum, map(self.evidence.__getitem__, names), np.zeros_like(self.score))

    @property
    def hostility(self) -> NDArray[np.float32]:
        """The evidence of an attack, as opposed to a change. All policies judge by this."""
        return self.highest(name for name in self.evidence if SIGNALS[name].hostile)

    def measured(self, names: Collection[str]) -> dict[str, NDArray[Any]]:
        return {
            name: values
            for _, measures in self.readings
            for name, values in measures._asdict().items()
            if name in names
        }

    def advice(self) -> Advised:
        given = [s.advise(m, self.evidence[s.name]) for s, m in self.readings if s.judges]

        def joined(name: str, dtype: type) -> NDArray[Any]:
            values = (getattr(advice, name) for advice in given)
            none: NDArray[Any] = np.zeros(len(self.score), dtype)
            return reduce(np.maximum, (each for each in values if each is not None), none)

        return Advised(*map(joined, Advised._fields, (*[bool] * 4, float, np.uint64)))

    def columns(self) -> dict[str, Any]:
        evidence = {f"evidence_{name}": values for name, values in self.evidence.items()}
        return {"cause": CAUSES.gather(self.causes), **evidence}


def measure(signals: Iterable[Signal[Any]], seen: Observations, has_hosts: bool) -> list[Reading]:
    return [
        Reading(s, s.measure(seen) if has_hosts or not s.needs_hosts else _unmeasured(s, seen))
        for s in signals
    ]


def weigh(
    readings: list[Reading], traits: Traits, thresholds: Mapping[str, float], off: Collection[str]
) -> Weighed:
    """Signals that are `off` give no evidence, and one with no threshold gives its strength."""
    evidence = {}
    for signal, measures in readings:
        if signal.judges and signal.name in off:
            evidence[signal.name] = np.zeros(len(traits.key), np.float32)
        elif signal.judges:
            values = signal.weigh(measures, traits) / thresholds.get(signal.name, 1.0)
            judged = traits.modelled if signal.of_states else traits.opens | signal.every_row
            judged = judged & (~traits.multicast | signal.multicast)
            evidence[signal.name] = (values * judged).astype(np.float32, copy=False)
    return Weighed(readings, evidence, thresholds)


def _unmeasured(signal: Signal[Any], seen: Observations) -> Any:
    return signal.measures(
        *(
            np.full(
                len(seen.key), signal.unmeasured.get(name, 0), bool if name in _FLAGS else float
            )
            for name in signal.measures._fields
        )
    )
