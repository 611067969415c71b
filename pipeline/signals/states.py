"""What the two papers measure: how odd a record's state is, and the path that led to it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import HOUR
from pipeline.keys import mix
from pipeline.markov import PADDING, TrajectoryScorer
from pipeline.signals.baselines import Ceilings
from pipeline.signals.entropy import Durations, entropy_columns, measure_entropy
from pipeline.signals.fading import LAST_USED, fading_sums, silences, spread_out
from pipeline.signals.observations import ENTITIES, Column, Observations, Rows, State
from pipeline.signals.order import Windows, order_surprise

REPEATS = State("repeats", [LAST_USED, Column("repeats", "f4")], rows_per_shard=2048)


class ModelView(Protocol):
    """What these measures read of the model, which describes each member."""

    @property
    def hops(self) -> int: ...
    @property
    def phi(self) -> float: ...
    @property
    def age(self) -> float: ...
    @property
    def ceilings(self) -> Ceilings: ...
    @property
    def durations(self) -> Durations: ...
    @property
    def scorer(self) -> TrajectoryScorer: ...
    @property
    def hop_surprises(self) -> NDArray[np.float32]: ...
    def rows(self, states: Integers) -> NDArray[np.int32]: ...
    def window_rows(self, windows: Windows) -> Windows: ...
    def current_windows(self, windows: Windows) -> Integers: ...


class Oddness(NamedTuple):
    """Each is 0 on a row that is not modelled."""

    distance: Floats  # from its state
    isolation: Floats  # from every well-supported state
    unfamiliar: Floats  # the surprise of ports, services and outcomes that training never showed
    repeats: Floats  # of records that fit no state, on this port and within about an hour
    dwell: Floats  # records in a row that its entity has had in this state
    order: Floats  # the surprise of its last hops, beyond the rarity of their states
    odd_stretches: Floats  # how often lately that passed its ceiling; 0 after an ordinary hop
    entropy: Floats  # the HSMM's mean surprise at its last states
    duration_surprise: Floats


@dataclass(frozen=True)
class Trajectories:
    window: Windows
    step: Integers  # the modelled rows that its entity had before
    context: NDArray[np.int32]  # the place of its state among the model's contexts
    oddness: Oddness
    ceilings: Ceilings
    age: float  # the seconds of traffic that the states were learned from


def tables(model: ModelView) -> list[State]:
    columns = [
        Column("window", "i4", (model.hops + 1,), PADDING),
        *(Column(name, "i8") for name in ("steps", "dwell")),
        Column("odd_stretches", "f4"),
        *entropy_columns(model.hops, model.durations),
    ]
    return [State(ENTITIES, columns), REPEATS]


def follow(model: ModelView, seen: Observations) -> Trajectories:
    """Move each entity's window on by the states that `assign` gave its records."""
    state = seen.records["state"].to_numpy(writable=True)
    window, step, dwell = _slide(*seen.entities, state, seen.modelled)
    distance, isolation, unfamiliar = (
        seen.records[name].to_numpy() * seen.modelled for name in Oddness._fields[:3]
    )
    order = order_surprise(model.window_rows(window), model.hop_surprises)
    odd = order > model.ceilings.order
    stretches = fading_sums(seen.entities, "odd_stretches", odd, seen.elapsed, HOUR) * (order > 0)
    oddness = Oddness(
        distance,
        isolation,
        unfamiliar,
        _repeats(seen, distance > model.phi),
        dwell,
        order,
        stretches,
        *measure_entropy(model.durations, seen, state),
    )
    return Trajectories(window, step, model.rows(state), oddness, model.ceilings, model.age)


def _repeats(seen: Observations, unfit: Flags) -> Floats:
    # Browsing is odd with many peers at once, so what is answered is counted for each peer.
    whose = np.where(seen.unanswered, seen.key, seen.pair)[unfit]
    claimed = seen.claim(REPEATS.table, mix(whose, seen.port[unfit]), seen.shard[unfit])
    elapsed = silences(claimed, seen.clock[unfit])
    return spread_out(unfit, fading_sums(claimed, "repeats", unfit[unfit], elapsed, HOUR))


@compiled
def _slide(
    entities: Rows, slots: Integers, fresh: Flags, states: Integers, modelled: Flags
) -> tuple[Windows, Integers, Floats]:
    """Push each modelled state into its entity's window. Return the window as it then is, the
    steps that the entity has taken, and its dwell. Another row's window has its own state alone."""
    length = len(entities[0]["window"])
    slid, steps = np.full((len(slots), length), PADDING, np.int32), np.empty(len(slots), np.int64)
    dwells = np.zeros(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        window = entity["window"]
        if fresh[record]:
            window[:], entity["steps"] = PADDING, 0
        slid[record, length - 1], steps[record] = states[record], entity["steps"]
        if modelled[record]:
            stays = window[length - 1] == states[record]
            dwells[record] = entity["dwell"] = 1 + (entity["dwell"] if stays else 0)
            for place in range(length - 1):
                slid[record, place] = window[place] = window[place + 1]
            window[length - 1] = states[record]
            entity["steps"] += 1
    return slid, steps, dwells
