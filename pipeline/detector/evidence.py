"""Running the signals on a batch: their measures, and the evidence that the default score sums."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.signals.interface import Signal
from pipeline.signals.observations import Observations, Traits
from pipeline.signals.registry import SIGNALS

EVIDENCE = tuple(SIGNALS)
CAUSES = pl.Series(EVIDENCE, dtype=pl.Enum(EVIDENCE))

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
    no_habit: Flags
    severity: Floats
    period: Floats


@dataclass(frozen=True)
class Weighed:
    readings: list[Reading]
    evidence: dict[str, Floats]  # by signal

    @property
    def total(self) -> Floats:
        return reduce(np.add, self.evidence.values())

    @property
    def hostility(self) -> Floats:
        """The evidence of an attack, as opposed to a change. All policies judge by this sum."""
        hostile = (values for name, values in self.evidence.items() if SIGNALS[name].hostile)
        return reduce(np.add, hostile, np.zeros(self._count))

    def advice(self) -> Advised:
        given = [s.advise(measures, self.evidence[s.name]) for s, measures in self.readings]
        flags, numbers = np.zeros(self._count, bool), np.zeros(self._count)

        def joined(name: str, none: NDArray[Any]) -> NDArray[Any]:
            values = (getattr(advice, name) for advice in given)
            return reduce(np.maximum, (each for each in values if each is not None), none)

        return Advised(*map(joined, Advised._fields, (*[flags] * 4, numbers, numbers)))

    def columns(self) -> dict[str, Any]:
        """`evidence_*`, and the `cause`: the signal that counts most, of those before a search."""
        most, cause = np.zeros(self._count), np.zeros(self._count, np.uint8)
        for name, values in self.evidence.items():
            if not (signal := SIGNALS[name]).searches:
                telling = values - signal.ordinary if signal.ordinary else values
                cause[telling > most] = EVIDENCE.index(name)
                most = np.maximum(most, telling)
        rounded = {f"evidence_{n}": v.astype(np.float32) for n, v in self.evidence.items()}
        return {"cause": CAUSES.gather(cause), **rounded}

    @property
    def _count(self) -> int:
        return len(next(iter(self.evidence.values())))


def measure(signals: Iterable[Signal[Any]], seen: Observations, has_hosts: bool) -> list[Reading]:
    return [
        Reading(s, s.measure(seen) if has_hosts or not s.needs_hosts else _unmeasured(s, seen))
        for s in signals
    ]


def weigh(readings: list[Reading], traits: Traits, ignored: Collection[str]) -> Weighed:
    evidence = {
        signal.name: np.zeros(len(traits.key))
        if signal.name in ignored
        else np.asarray(signal.weigh(measures, traits), float)
        for signal, measures in readings
    }
    return Weighed(readings, evidence)


def _unmeasured(signal: Signal[Any], seen: Observations) -> Any:
    return signal.measures(
        *(
            np.full(
                len(seen.key), signal.unmeasured.get(name, 0), bool if name in _FLAGS else float
            )
            for name in signal.measures._fields
        )
    )
