"""Events laid over the ordinary traffic: the attacks, and one host's harmless new application."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np

from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN
from pipeline.records.simulator.addresses import (
    SUBNET,
    Addresses,
    Server,
    strangers,
    text,
    workstation,
)
from pipeline.records.simulator.benign import SERVERS, Piece, at_desk
from pipeline.records.simulator.connections import PROFILES, Rows, connect
from pipeline.records.simulator.office import (
    DAY,
    HOUR,
    MINUTE,
    MOST_DAYS,
    Office,
    Times,
    is_weekday,
)
from pipeline.records.simulator.sessions import SESSIONS, Step, play

NEW_APP = "new-app"
CAMPAIGN = "campaign"
SPRAYING = "spraying"
PIECE = 20_000  # starts drawn at once, however long an attack lasts
SCANNED_PORTS = (
    21, 22, 23, 25, 53, 80, 110, 111, 135, 139, 143, 443, 445, 993, 995, 1433, 1723, 3306, 3389,
    5432, 5900, 5985, 6379, 8080, 9200,
)  # fmt: skip
ADMIN_PORTS = (22, 135, 445, 3389, 5985)
SPRAYING_SOURCES = 400
KEEP_ALIVE = 30.0  # seconds between the messages of an idle tunnel
KEEP_ALIVE_BYTES = 60
CAMPAIGN_SECONDS = 12 * HOUR
REMOTE_SESSIONS = ("winrm", "rdp", "shell")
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


class Stage(NamedTuple):
    """The truth about an attack, or about one stage of a campaign."""

    name: str  # the label of its records, unless they are benign
    begin: float  # seconds since the epoch
    end: float
    hosts: tuple[str, ...]  # who does it; a lateral chain's path; the victim of spraying

    @property
    def label(self) -> str:
        return BENIGN if self.name == NEW_APP else self.name

    def __str__(self) -> str:
        relation = "against" if self.name == SPRAYING else "from"
        return f"{self.name} {relation} {' to '.join(self.hosts)}"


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

    def stages(self) -> list[tuple[Stage, Iterator[Piece]]]:
        """Each stage with its connections, which are drawn only as they are taken."""
        return SCRIPTS[self.attack.kind].stages(self)

    def apart(self) -> "Scene":
        """The same scene with random numbers of its own, for a stage that overlaps another."""
        other = copy(self)
        other.rng = self.rng.spawn(1)[0]
        return other

    def stage(self, name: str, hosts: Iterable[int], begin: float, end: float) -> Stage:
        return Stage(name, float(begin), float(end), tuple(map(text, hosts)))

    def beats(self, gap: float, jitter: float, since: float | None = None) -> Iterator[Times]:
        """Times up to the end, `gap` seconds apart give or take a share of that."""
        now = self.begin if since is None else since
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


Run = Callable[[Scene], Iterator[Piece]]
Stages = list[tuple[Stage, Iterator[Piece]]]


def _scan(ports: Sequence[int], gap: float) -> Run:
    def run(scene: Scene) -> Iterator[Piece]:
        neighbours = workstation(scene.attack.host // SUBNET * SUBNET + np.arange(SUBNET))
        targets = np.setdiff1d(np.concatenate([SERVERS, neighbours]), scene.source(1))
        for times in scene.beats(gap, jitter=0.9):
            rows = scene.connect("probe", times, scene.rng.choice(targets, len(times)))
            rows["dst_port"] = scene.rng.choice(ports, len(times))
            yield rows["ts"][0], rows

    return run


def _repeat(profile: str, gap: float, jitter: float) -> Run:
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


def _spraying(scene: Scene) -> Iterator[Piece]:
    """Logins to the mail server, so few from each outside address that none is locked out."""
    sources = strangers(scene.rng, SPRAYING_SOURCES)
    for times in scene.beats(gap=8, jitter=0.9):
        rows = connect("spray", scene.rng, times, scene.rng.choice(sources, len(times)))
        yield rows["ts"][0], rows


def _long_connection(scene: Scene) -> Iterator[Piece]:
    """A tunnel that is held open, with little in it but keep-alive messages."""
    rows = scene.connect("tunnel", np.array([scene.begin]), scene.outsider)
    seconds = min(scene.attack.seconds, MOST_DAYS * DAY)
    messages = int(seconds / KEEP_ALIVE)
    rows["duration"] = seconds
    for side in ("src", "dst"):
        rows[f"{side}_bytes"] += messages * KEEP_ALIVE_BYTES
        rows[f"{side}_packets"] += 2 * messages  # its own, and the other side's acknowledged
    yield rows["ts"][0], rows


def _campaign(scene: Scene) -> Stages:
    """A foothold calls home throughout. Over three hops, the intruder reaches the file server."""
    office, rng = scene.office, scene.rng
    others = rng.permutation(np.delete(office.workstations, scene.attack.host))
    steps = [*others[:2], Server.INTRANET, Server.BACKUP][:2]  # servers, in an office that small
    path = np.array([*scene.source(1), *steps, Server.FILE])
    # The intruder looks around for two hours, and stays up to 45 minutes on each host.
    # A shorter campaign does all that faster.
    pace = min(scene.attack.seconds / CAMPAIGN_SECONDS, 1.0)
    pauses = pace * np.array([2 * HOUR, *rng.uniform(10 * MINUTE, 45 * MINUTE, len(path) - 1)])
    *hops, upload_begins = scene.begin + np.cumsum(pauses)
    drop = strangers(rng, 1)
    chain = np.concatenate(
        [
            # A tool is copied to the admin share, and then run from a remote session.
            connect(profile, rng, np.array([at + delay]), path[[hop]], path[[hop + 1]])
            for hop, at in enumerate(hops)
            for profile, delay in [
                ("admin share", 0.0),
                (str(rng.choice(REMOTE_SESSIONS)), pace * rng.uniform(10, 90)),
            ]
        ]
    )

    def upload(own: Scene) -> Iterator[Piece]:
        for times in own.beats(gap=12 * MINUTE, jitter=0.7, since=upload_begins):
            rows = connect("piece", own.rng, times, np.full(len(times), path[-1]), drop)
            yield rows["ts"][0], rows

    foothold = _repeat("beacon", gap=5 * MINUTE, jitter=0.35)
    return [
        (scene.stage("foothold", path[:1], scene.begin, scene.end), foothold(scene)),
        (scene.stage("lateral", path, hops[0], chain["ts"].max()), iter([(chain["ts"][0], chain)])),
        (scene.stage("slow-upload", path[-1:], upload_begins, scene.end), upload(scene.apart())),
    ]


def _whole(run: Run, victim: Server | None = None) -> Callable[[Scene], Stages]:
    """An attack of one stage."""

    def stages(scene: Scene) -> Stages:
        hosts = [victim] if victim else scene.source(1)
        return [(scene.stage(scene.attack.kind, hosts, scene.begin, scene.end), run(scene))]

    return stages


class Script(NamedTuple):
    stages: Callable[[Scene], Stages]
    seconds: float  # how long it usually lasts


_USUAL = {
    "scan": Script(_whole(_scan(SCANNED_PORTS, gap=0.4)), 10 * MINUTE),
    "flood": Script(_whole(_repeat("syn", gap=0.05, jitter=0.9)), 5 * MINUTE),
    "guessing": Script(_whole(_repeat("guess", gap=4, jitter=0.5)), 20 * MINUTE),
    "beacon": Script(_whole(_repeat("beacon", gap=2 * MINUTE, jitter=0.2)), 6 * HOUR),
    "exfiltration": Script(_whole(_repeat("theft", gap=6 * MINUTE, jitter=0.5)), 30 * MINUTE),
    "order": Script(_whole(_order), HOUR),
}
_QUIET = {
    CAMPAIGN: Script(_campaign, CAMPAIGN_SECONDS),
    SPRAYING: Script(_whole(_spraying, victim=Server.MAIL), 2 * HOUR),
    "slow-scan": Script(_whole(_scan(ADMIN_PORTS, gap=90)), 8 * HOUR),
    "long-connection": Script(_whole(_long_connection), 10 * HOUR),
}
SCRIPTS = _USUAL | _QUIET | {NEW_APP: Script(_whole(_new_app), math.inf)}
ATTACKS, QUIET_ATTACKS, KINDS = tuple(_USUAL), tuple(_QUIET), tuple(SCRIPTS)


def truth(office: Office, attack: Attack) -> list[Stage]:
    """What an attack does in an office. A campaign has three stages, and any other attack one."""
    return [stage for stage, _ in Scene(office, attack).stages()]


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
