"""Events laid over the ordinary traffic: the attacks, and one harmless change of habit."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN
from pipeline.records.simulator.addresses import SUBNET, Addresses, strangers, workstation
from pipeline.records.simulator.benign import SERVERS, Piece, at_desk
from pipeline.records.simulator.connections import PROFILES, Rows, connect
from pipeline.records.simulator.office import DAY, HOUR, MINUTE, Office, Times, is_weekday
from pipeline.records.simulator.sessions import SESSIONS, Step, play

NEW_APP = "new-app"
PIECE = 20_000  # starts drawn at once, however long an attack lasts
SCANNED_PORTS = (
    21, 22, 23, 25, 53, 80, 110, 111, 135, 139, 143, 443, 445, 993, 995, 1433, 1723, 3306, 3389,
    5432, 5900, 5985, 6379, 8080, 9200,
)  # fmt: skip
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

    def __post_init__(self) -> None:
        if self.kind not in SCRIPTS:
            raise RarepathError(f"no attack is named {self.kind!r}; choose from {', '.join(KINDS)}")
        if not (0 <= self.at < math.inf and self.seconds > 0):
            raise RarepathError(f"{self} must start at 0 or later, and last for some time")

    @property
    def seconds(self) -> float:
        return SCRIPTS[self.kind].seconds if self.duration is None else self.duration

    @property
    def label(self) -> str:
        return BENIGN if self.kind == NEW_APP else self.kind


class Scene:
    """One attack in one office."""

    def __init__(self, office: Office, attack: Attack) -> None:
        if not 0 <= attack.host < office.hosts:
            raise RarepathError(f"{attack} needs a host from 0 to {office.hosts - 1}")
        self.office, self.attack = office, attack
        self.name = f"{attack.kind} {attack.host} {attack.at:f} {attack.seconds:f}"
        self.rng = office.random(self.name)
        self.begin = office.start + attack.at
        self.end = self.begin + attack.seconds
        self.outsider = strangers(self.rng, 1)

    def pieces(self) -> Iterator[Piece]:
        return SCRIPTS[self.attack.kind].run(self)

    def beats(self, gap: float, jitter: float) -> Iterator[Times]:
        """Times from the beginning to the end, `gap` seconds apart give or take a share of that."""
        now = self.begin
        while now < self.end:
            gaps = gap * self.rng.uniform(1 - jitter, 1 + jitter, PIECE)
            times = now + (np.cumsum(gaps) - gaps)
            yield times[times < self.end]
            now += gaps.sum()

    def source(self, count: int) -> Addresses:
        return np.full(count, self.office.workstations[self.attack.host])

    def connect(self, profile: str, times: Times, targets: Addresses | None = None) -> Rows:
        return connect(profile, self.rng, times, self.source(len(times)), targets)

    def play(self, steps: Sequence[Step], times: Times) -> Rows:
        return np.concatenate(list(play(steps, self.rng, times, self.source(len(times)))))


def _scan(scene: Scene) -> Iterator[Piece]:
    neighbours = workstation(scene.attack.host // SUBNET * SUBNET + np.arange(SUBNET))
    targets = np.setdiff1d(np.concatenate([SERVERS, neighbours]), scene.source(1))
    for times in scene.beats(gap=0.4, jitter=0.9):
        rows = scene.connect("probe", times, scene.rng.choice(targets, len(times)))
        rows["dst_port"] = scene.rng.choice(SCANNED_PORTS, len(times))
        yield rows["ts"][0], rows


def _repeat(profile: str, gap: float, jitter: float) -> Callable[[Scene], Iterator[Piece]]:
    """The same connection again and again: to its usual server, or else to one outsider."""

    def run(scene: Scene) -> Iterator[Piece]:
        target = None if PROFILES[profile].peer else scene.outsider
        for times in scene.beats(gap, jitter):
            rows = scene.connect(profile, times, target)
            yield rows["ts"][0], rows

    return run


def _order(scene: Scene) -> Iterator[Piece]:
    """Sessions like any other in their connections and pauses, with the steps out of order."""
    for times in scene.beats(gap=6 * MINUTE, jitter=0.98):
        chosen = scene.rng.integers(len(DISORDERS), size=len(times))
        sessions = [
            scene.play([Step(name) for name in DISORDERS[order]], times[chosen == order])
            for order in np.unique(chosen)
        ]
        yield times[0], np.concatenate(sessions)


def _new_app(scene: Scene) -> Iterator[Piece]:
    office = scene.office
    hourly = 3.0 * (np.arange(office.hosts) == scene.attack.host)
    for day in office.calendar(scene.begin):
        begin, end = np.clip([day * DAY, (day + 1) * DAY], scene.begin, scene.end)
        times, _ = at_desk(scene.rng, office.shifts(day), hourly, begin, end)
        yield begin, scene.play(SESSIONS[NEW_APP], times)


class Script(NamedTuple):
    run: Callable[[Scene], Iterator[Piece]]
    seconds: float  # how long it usually lasts


SCRIPTS = {
    "scan": Script(_scan, 10 * MINUTE),
    "flood": Script(_repeat("syn", gap=0.05, jitter=0.9), 5 * MINUTE),
    "guessing": Script(_repeat("guess", gap=4, jitter=0.5), 20 * MINUTE),
    "beacon": Script(_repeat("beacon", gap=2 * MINUTE, jitter=0.2), 6 * HOUR),
    "exfiltration": Script(_repeat("theft", gap=6 * MINUTE, jitter=0.5), 30 * MINUTE),
    "order": Script(_order, HOUR),
    NEW_APP: Script(_new_app, math.inf),
}
KINDS = tuple(SCRIPTS)
ATTACKS = tuple(kind for kind in KINDS if kind != NEW_APP)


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
