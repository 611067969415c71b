"""The office, and the days of the people in it."""

import math
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.durations import DAY, HOUR
from pipeline.errors import RarepathError
from pipeline.records.simulator import addresses

Times = NDArray[np.float64]  # seconds since the epoch

MONDAY = 1_767_571_200.0  # 2026-01-05 00:00 UTC
MAX_DAYS = 3650


class Shifts(NamedTuple):
    """One day of each workstation. Whoever stays away leaves as they arrive."""

    arrive: Times
    leave: Times
    effort: NDArray[np.float64]  # scales the rate of everything that the person does


@dataclass(frozen=True)
class Office:
    """`hosts` workstations and a few servers, watched for `days`. Its clocks show UTC."""

    hosts: int = 50
    days: float = 7.0
    seed: int = 0
    start: float = MONDAY  # seconds since the epoch
    noise: bool = True  # multicast and broadcast chatter, and missed handshakes

    def __post_init__(self) -> None:
        if not 1 <= self.hosts <= addresses.MAX_HOSTS:
            raise RarepathError(f"hosts must be 1 to {addresses.MAX_HOSTS:,}, not {self.hosts}")
        if not 0 < self.days <= MAX_DAYS:
            raise RarepathError(f"days must be above 0 and at most {MAX_DAYS:,}, not {self.days}")

    @property
    def end(self) -> float:
        return self.start + self.days * DAY

    @cached_property
    def workstations(self) -> addresses.Addresses:
        return addresses.workstation(np.arange(self.hosts))

    def address(self, host: int) -> str:
        """The IPv4 address of a workstation."""
        return addresses.text(self.workstations[host])

    def random(self, *purpose: str | int) -> np.random.Generator:
        """Random numbers for one purpose, so that drawing more of them disturbs no other."""
        key = " ".join(map(str, (self.seed, *purpose)))
        return np.random.default_rng(int.from_bytes(sha256(key.encode()).digest()))

    def calendar(self, since: float) -> range:
        """The days from `since` to the end of the run, counted from the epoch."""
        return range(int(since // DAY), math.ceil(self.end / DAY))

    def shifts(self, day: int) -> Shifts:
        person, today = self.random("people"), self.random("shifts", day)
        hour = person.normal(8.6, 0.7, self.hosts) + today.normal(0, 0.3, self.hosts)
        hours = person.normal(8.6, 0.6, self.hosts) + today.normal(0, 0.6, self.hosts)
        effort = person.lognormal(0, 0.4, self.hosts) * today.lognormal(0, 0.25, self.hosts)
        attendance, length = (0.94, 1.0) if is_weekday(day) else (0.04, 0.4)
        present = today.random(self.hosts) < attendance
        arrive = day * DAY + hour * HOUR
        return Shifts(arrive, arrive + present * length * hours * HOUR, effort)


def is_weekday(day: int) -> bool:
    return (day - MONDAY // DAY) % 7 < 5
