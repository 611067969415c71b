"""The search for the smallest size at which each technique is still found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.drill.replay import Outcome, Replay
from pipeline.records.ports import DNS_PORT
from pipeline.records.simulator import TECHNIQUES, Drawn, NoPlaceError, draw
from pipeline.records.simulator.techniques.technique import Unit

# The techniques that come in sizes.
DRILLED = tuple(name for name, technique in TECHNIQUES.items() if technique.sizes)
SIZES = 8  # steps from loud to faint, so that the search takes three tries after the loud one
# Attacks in one run share the budget of alerts, so they share a run only where runs are slow:
# one attack for each so many records of the day, up to the maximum.
RECORDS_PER_ATTACK, MAX_ATTACKS_PER_RUN = 10_000, 4


class Try(NamedTuple):
    size: float
    outcome: Outcome


@dataclass
class Result:
    technique: str
    loud: Try | None = None
    smallest: Try | None = None  # the smallest try that was found
    missed: float | None = None  # the largest size that was not found
    not_tried: str | None = None  # what the network lacks for it

    @property
    def found(self) -> bool:
        return self.smallest is not None

    @property
    def named(self) -> bool:
        """Whether the loud attack raised an alert of a right kind."""
        right = TECHNIQUES[self.technique].kinds
        return self.loud is not None and any(kind in right for kind in self.loud.outcome.kinds)


class _Search:
    """One technique's bisection. Every size has the same variant, host and start."""

    def __init__(self, replay: Replay, name: str, seed: int) -> None:
        self.result, self._network, self._seed = Result(name), replay.network, seed
        technique = TECHNIQUES[name]
        rng = np.random.default_rng([seed % 2**64, *name.encode()])
        self._host = str(rng.choice(replay.network.workstations))
        self._begin = replay.busy_moment(self._host, technique.seconds, rng)
        self._seconds = replay.end - self._begin
        self._sizes: list[float] = []  # still in question, the largest first
        self.attack: Drawn | None = None  # the next to try
        assert technique.sizes
        loud, faint = technique.sizes
        try:
            self.attack = self._draw(loud)
        except NoPlaceError as error:
            self.result.not_tried = str(error)
            return
        # A short day or a small network may hold less than a loud attack.
        if technique.unit != Unit.BYTES:
            loud = self.attack.size
        sizes = np.geomspace(loud, min(faint, loud), SIZES).round()
        self._sizes = sorted(set(sizes.tolist()), reverse=True)
        self._place = 0

    def record(self, outcome: Outcome) -> None:
        assert self.attack
        tried = Try(self.attack.size, outcome)
        self.result.loud = self.result.loud or tried
        if outcome.alerts:
            self.result.smallest, self._sizes = tried, self._sizes[self._place + 1 :]
        else:
            self.result.missed, self._sizes = tried.size, self._sizes[: self._place]
        self._place = len(self._sizes) // 2
        self.attack = self._draw(self._sizes[self._place]) if self._sizes else None

    def _draw(self, size: float) -> Drawn:
        return draw(
            self._network,
            self.result.technique,
            self._begin,
            size=size,
            seconds=self._seconds,
            host=self._host,
            seed=self._seed,
        )


def drill(replay: Replay, techniques: Sequence[str] = DRILLED, seed: int = 0) -> Iterator[Result]:
    """Yield the result of each technique as soon as it is known."""
    searches = {name: _Search(replay, name, seed) for name in techniques}
    room = int(np.clip(len(replay) // RECORDS_PER_ATTACK, 1, MAX_ATTACKS_PER_RUN))
    while searches:
        if attacks := apart([search.attack for search in searches.values() if search.attack], room):
            for attack, outcome in zip(attacks, replay.run(attacks), strict=True):
                searches[attack.technique].record(outcome)
        for name in [name for name, search in searches.items() if not search.attack]:
            yield searches.pop(name).result


def apart(attacks: Sequence[Drawn], room: int) -> list[Drawn]:
    """The first attacks that can share a run, since they share no host and no kind of alert.

    Otherwise they could form a crowd, hide in each other's alert, or add up to an intrusion.
    """
    chosen, taken = list[Drawn](), set[str]()
    for attack in attacks:
        reached = attack.rows.filter(pl.col("dst_port") != DNS_PORT)["dst_ip"]
        needs = {*attack.rows["src_ip"], *reached, *TECHNIQUES[attack.technique].kinds}
        if taken.isdisjoint(needs):
            chosen.append(attack)
            taken |= needs
        if len(chosen) == room:
            break
    return chosen
