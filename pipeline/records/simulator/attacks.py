"""Attacks on the simulated office, and one host's harmless new application."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from pipeline.durations import DAY, HOUR, MINUTE
from pipeline.errors import RarepathError
from pipeline.records.simulator.benign import at_desk
from pipeline.records.simulator.connections import Rows
from pipeline.records.simulator.frames import as_frame
from pipeline.records.simulator.network import network_of
from pipeline.records.simulator.office import Office, Times, is_weekday
from pipeline.records.simulator.scene import NEW_APP, Frames, Scene, Stage, Stages
from pipeline.records.simulator.sessions import SESSIONS, Step, play
from pipeline.records.simulator.techniques import TECHNIQUES

CAMPAIGN = "campaign"
ATTACKS = ("scan", "flood", "guessing", "beacon", "exfiltration", "order")
QUIET_ATTACKS = (CAMPAIGN, "spraying", "slow-scan", "long-connection")
# These two are made of the office's own sessions, so no other network can have them.
OFFICE_SECONDS = {"order": HOUR, NEW_APP: math.inf}
KINDS = tuple(dict.fromkeys((*ATTACKS, *QUIET_ATTACKS, NEW_APP, *TECHNIQUES)))
# No ordinary session opens with one of these, and of their pairs only LDAP, SMB occurs in one.
FOLLOWERS = ("ldap", "smb", "intranet", "submission", "ipp")
DISORDERS = [
    order for order in permutations(FOLLOWERS, 4) if ("ldap", "smb") not in pairwise(order)
]


@dataclass(frozen=True)
class Attack:
    kind: str  # one of KINDS
    at: float  # seconds from the start of the run
    host: int = 0  # the workstation that does it
    duration: float | None = None  # seconds; None is the usual time for the kind
    size: float | None = None  # in its technique's unit; None is loud

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise RarepathError(f"no attack is named {self.kind!r}; choose from {', '.join(KINDS)}")
        if not (0 <= self.at < math.inf and self.seconds > 0):
            raise RarepathError(f"{self} must start at 0 or later, and last for some time")

    @property
    def seconds(self) -> float:
        if self.duration is not None:
            return self.duration
        return OFFICE_SECONDS.get(self.kind) or TECHNIQUES[self.kind].seconds


class OfficeScene(Scene):
    """One attack in one office."""

    def __init__(self, office: Office, attack: Attack) -> None:
        if not 0 <= attack.host < office.hosts:
            raise RarepathError(f"{attack} needs a host from 0 to {office.hosts - 1}")
        self.office, self.attack = office, attack
        self.name = f"{attack.kind} {attack.host} {attack.at:f} {attack.seconds:f}"
        host, begin = office.address(attack.host), office.start + attack.at
        rng = office.random(self.name)
        super().__init__(network_of(office), rng, host, begin, attack.seconds, attack.size)

    def stages(self) -> Stages:
        """Each stage with its connections, which are drawn only as they are taken."""
        kind = self.attack.kind
        if kind in TECHNIQUES:
            return TECHNIQUES[kind].stages(kind, self)
        return [(self.stage(kind), self._new_app() if kind == NEW_APP else self._order())]

    def _order(self) -> Frames:
        """Sessions like any other in their connections and pauses, with the steps out of order."""
        for times in self.beats(gap=6 * MINUTE, jitter=0.98):
            chosen = self.rng.integers(len(DISORDERS), size=len(times))
            sessions = [
                self._play([Step(name) for name in DISORDERS[order]], times[chosen == order])
                for order in np.unique(chosen)
            ]
            yield as_frame(np.concatenate(sessions))

    def _new_app(self) -> Frames:
        office = self.office
        hourly = 3.0 * (np.arange(office.hosts) == self.attack.host)
        for day in office.calendar(self.begin):
            begin, end = np.clip([day * DAY, (day + 1) * DAY], self.begin, self.end)
            times, _ = at_desk(self.rng, office.shifts(day), hourly, begin, end)
            yield as_frame(self._play(SESSIONS[NEW_APP], times))

    def _play(self, steps: Sequence[Step], times: Times) -> Rows:
        clients = np.full(len(times), self.office.workstations[self.attack.host])
        return np.concatenate(list(play(steps, self.rng, times, clients)))


def truth(office: Office, attack: Attack) -> list[Stage]:
    """What an attack does in an office. Most attacks have one stage."""
    return [stage for stage, _ in OfficeScene(office, attack).stages()]


def spread(
    office: Office, since: float, until: float, kinds: Sequence[str] = ATTACKS
) -> list[Attack]:
    """Place one of each kind between two times, given in seconds from the start of the run.

    Where the period allows it, each ends within it, and starts in working hours on a workstation
    of its own that is in use, so that it has ordinary traffic to hide in.
    """
    minutes = np.arange(since, until, MINUTE)
    if not len(minutes):
        raise RarepathError(f"cannot place attacks from second {since} to second {until}")
    clock = office.start + minutes
    weekdays = [day for day in np.unique(clock // DAY) if is_weekday(day)]
    working = np.isin(clock // DAY, weekdays) & (np.abs(clock % DAY - 13 * HOUR) <= 3 * HOUR)
    luck = office.random("spread").random(office.hosts)
    taken = np.zeros(office.hosts)
    attacks = []
    for place, kind in enumerate(kinds):
        seconds = Attack(kind, since).seconds
        fits = minutes + (0 if kind == NEW_APP else seconds) <= until
        choices = next(m for m in (minutes[fits & working], minutes[fits], minutes[:1]) if len(m))
        at = float(choices[int((place + 0.5) / len(kinds) * len(choices))])
        now = office.start + at
        shifts = office.shifts(int(now // DAY))
        away = (now < shifts.arrive) | (shifts.leave < now + min(seconds, HOUR))
        host = int(np.lexsort((luck, away, taken))[0])
        taken[host] += 1
        attacks.append(Attack(kind, at, host))
    return sorted(attacks, key=lambda attack: attack.at)
