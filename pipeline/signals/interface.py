"""What a signal is: it measures each record, and weighs the measure against its baseline.

Novelty is about 1 for ordinary records and 3 to 5 for alien ones. Every other signal adds nothing
until it passes what training showed, and never more than its cap, so that no signal which is
merely unbounded can outvote the rest. The weights are the same for every network.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.signals.activity import Kind
from pipeline.signals.baselines import PerState, StateChange, Training
from pipeline.signals.observations import ModelView, Observations, State, Traits

Measures = TypeVar("Measures")  # a named tuple of arrays, with one value for each record

CAP = 4.0  # of evidence: about that of an alien record


class Advice(NamedTuple):
    """What a signal tells the policies about each record, beside its evidence."""

    withheld: Flags | None = None  # never learned, even when it is not suspect
    unsampled: Flags | None = None  # counted in the chain, but may not found a state
    inexcusable: Flags | None = None  # never excused, and its habit's probation starts again
    no_habit: Flags | None = None  # neither earns an excuse nor gets one
    severity: Floats | None = None  # what an excuse must cover beyond the capped evidence
    period: Floats | None = None  # seconds until it is expected again; its episode waits for it


@dataclass(frozen=True)
class Signal(ABC, Generic[Measures]):
    """An instance is the signal's baseline, which the model stores under the signal's name.

    Give each field a default: it stands in while training, and in a model that lacks the field.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]  # of the alerts that it causes
    measures: ClassVar[Any]  # the named tuple that `measure` returns
    published: ClassVar[tuple[str, ...]] = ()  # the measures that become columns of the batch
    quoted: ClassVar[tuple[str, ...]] = ()  # the published ones that its sentence reads
    finding: ClassVar[str] = "outlier"  # what training calls the records that it trims for it
    hostile: ClassVar[bool] = False  # its evidence shows an attack, and not merely a change
    ordinary: ClassVar[float] = 0.0  # only evidence above this makes it a record's cause
    searches: ClassVar[bool] = False  # it needs a path search, so `score` runs it, not `update`
    needs_hosts: ClassVar[bool] = False  # then KDD rows are not measured, and get 0 or:
    unmeasured: ClassVar[Mapping[str, float]] = {}

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        """The columns that it keeps from one batch to the next."""
        return []

    @abstractmethod
    def measure(self, seen: Observations) -> Measures:
        """Move its state on by these records. Where batches are cut must change nothing."""

    def fit(self, training: Training) -> Self:
        """The baseline of what was measured in training."""
        return self

    def remap_states(self, change: StateChange) -> Self:
        """The baseline after the learner has merged states, or founded new ones."""
        per_state = {n: change(v) for n, v in vars(self).items() if isinstance(v, PerState)}
        return replace(self, **per_state)

    @abstractmethod
    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        """Each record's evidence, from 0 up. It reads no state, since training calls it later."""

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice()


def overshoot(counts: Floats, ceiling: Floats | float, floor: float) -> Floats:
    """How far a count is past its ceiling, in logarithms and relative to that ceiling.

    What is bursty in training is allowed more: 100 against 10 is as far as 10,000 against 100.
    """
    past: Floats = np.log1p(counts) / np.log1p(np.maximum(ceiling, floor)) - 1
    return np.maximum(past, 0)
