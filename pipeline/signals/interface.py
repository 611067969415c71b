"""What a signal is: it measures each record, and weighs the measure against what is usual.

`weigh` gives a strength, which is 1 at the least that is ever worth an alert and grows about
logarithmically. No signal is added to another. Calibration gives each a threshold of 1 or more,
and a record's score is the highest strength over its threshold.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.keys import Keys
from pipeline.signals.activity import Kind
from pipeline.signals.baselines import PerState, StateChange, Training
from pipeline.signals.observations import ModelView, Observations, State, Traits

Measures = TypeVar("Measures")  # a named tuple of arrays, with one value for each record

SLACK = 3.0  # an allowance vouches for this many times what was seen


class Advice(NamedTuple):
    """What a signal tells the policies about each record, beside its evidence."""

    withheld: Flags | None = None  # never learned, even when it is not suspect
    unsampled: Flags | None = None  # counted in the chain, but may not found a state
    inexcusable: Flags | None = None  # never excused, and its habit's probation starts again
    watched: Flags | None = None  # needed to correlate hosts, even if it is not flagged
    quiet: Floats | None = None  # seconds for which its alert waits for more, if over an hour
    subject: Keys | None = None  # what its alert is about, where that is not its peer; else 0


@dataclass(frozen=True)
class Signal(ABC, Generic[Measures]):
    """An instance is the signal's baseline, which the model stores under the signal's name.

    Give each field a default: it stands in while training, and in a model that lacks the field.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind]  # of the alerts that it causes
    measures: ClassVar[Any]  # the named tuple that `measure` returns
    published: ClassVar[tuple[str, ...]] = ()  # the measures that go out with every score
    quoted: ClassVar[tuple[str, ...]] = ()  # the measures that its sentence reads
    judges: ClassVar[bool] = True  # false if it is only published, and gives no evidence
    finding: ClassVar[str | None] = None  # if training trims what it finds flagrant: as what
    hostile: ClassVar[bool] = False  # its evidence shows an attack, and not merely a change
    every_row: ClassVar[bool] = False  # it also judges a connection's later rows
    of_states: ClassVar[bool] = False  # it judges modelled rows, not those that open a connection
    multicast: ClassVar[bool] = False  # it also judges what is sent to a group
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

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        """Each record's strength, from 0 up. It reads no state, since training calls it later."""
        return np.zeros(len(traits.key))

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice()


def count_strength(counts: Floats, limits: Floats | float) -> Floats:
    """Up to the limit, their quotient. Past it, 100 over 10 is as 10,000 over 100."""
    limits = np.broadcast_to(limits, counts.shape)
    strength: Floats = counts / limits
    above = np.flatnonzero(strength > 1)
    strength[above] = np.log1p(counts[above]) / np.log1p(limits[above])
    return strength


def amount_strength(amounts: Floats, limits: Floats, doubled_at: float) -> Floats:
    """1 at the limit, and 2 at `doubled_at` times the limit. Below it, their quotient."""
    ratio = (amounts / limits).astype(np.float32)
    above = np.flatnonzero(ratio > 1)
    ratio[above] = 1 + np.log(ratio[above]) / np.log(doubled_at)
    return ratio.astype(float)
