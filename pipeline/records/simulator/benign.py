"""When the office's ordinary sessions start: people, timers, and the servers' own traffic."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.durations import DAY, HOUR, MINUTE
from pipeline.records.simulator.addresses import IPV6, Addresses, Server, sites, strangers
from pipeline.records.simulator.connections import Rows
from pipeline.records.simulator.office import Office, Shifts, Times, is_weekday
from pipeline.records.simulator.sessions import SESSIONS, play

Piece = tuple[float, Rows]  # a time, and connections none of which starts before it
Starts = tuple[str, Times, Addresses]  # a session's name, and when and by whom it is run

HOSTS_PER_PIECE = 400  # a day is cut into pieces with the traffic of so many, to bound memory
ADMIN_EVERY = 16
LUNCH = 12.5 * HOUR

# Sessions in an hour at the desk, for a typical person.
HABITS = {
    "page": 1.15, "files": 0.75, "intranet": 0.55, "send": 0.5, "print": 0.22,
    "upload": 0.06, "download": 0.08, "meeting": 0.07, "admin": 1.0,
}  # fmt: skip
PAGES = 2.4  # read in a row, on average
# Sessions in a working day, for each workstation, and the share of that pace kept at night.
SERVER_LOAD = {
    "visit": (6.0, 0.3),
    "mail in": (4.0, 0.25),
    "mail out": (2.0, 0.03),
    "recursion": (6.0, 0.1),
}
SERVERS = np.array([server for server in Server if server < Server.APP])


class Timer(NamedTuple):
    periods: tuple[float, ...]  # each machine keeps to one of them
    jitter: float  # seconds
    share: float  # the share of the machines that run it
    unattended: bool  # whether it runs with nobody at the desk


TIMERS = {
    "clock": Timer((2048,), 1, 1.0, unattended=True),
    "update": Timer((4 * HOUR, 6 * HOUR), 10 * MINUTE, 1.0, unattended=True),
    "poll": Timer((10 * MINUTE, 15 * MINUTE, 30 * MINUTE), 3, 0.9, unattended=False),
    "chat": Timer((20 * MINUTE, 30 * MINUTE), 60, 0.4, unattended=False),
}


class Routine:
    """The lasting habits of an office's machines, and the traffic that follows from them."""

    def __init__(self, office: Office) -> None:
        rng, hosts = office.random("habits"), office.hosts
        self.office = office
        self.rates = {name: rate * rng.gamma(4, 1 / 4, hosts) for name, rate in HABITS.items()}
        self.rates["admin"] *= np.arange(hosts) % ADMIN_EVERY == ADMIN_EVERY // 2
        self.dual_stack = rng.random(hosts) < 0.2

        self.machines = np.concatenate([office.workstations, SERVERS])
        count = len(self.machines)
        self.always_on = (rng.random(count) < 0.4) | (np.arange(count) >= hosts)
        self.periods = {name: rng.choice(timer.periods, count) for name, timer in TIMERS.items()}
        self.runs = {name: rng.random(count) < timer.share for name, timer in TIMERS.items()}
        self.runs["clock"] &= self.machines != Server.DIRECTORY
        self.runs["update"] &= self.machines != Server.DNS
        self.phase = rng.random((len(TIMERS), count))
        self.backs_up = self.always_on & ~np.isin(self.machines, [Server.DNS, Server.BACKUP])
        self.backup_time = rng.uniform(1 * HOUR, 4 * HOUR, count)

    def pieces(self) -> Iterator[Piece]:
        office = self.office
        for day in office.calendar(office.start):
            shifts, rng = office.shifts(day), office.random("benign", day)
            for begin, end in parts_of(day, office):
                starts = [
                    *self._people(rng, shifts, begin, end),
                    *self._timers(rng, shifts, begin, end),
                    *self._servers(rng, begin, end),
                ]
                steps = (play(SESSIONS[name], rng, times, who) for name, times, who in starts)
                yield begin, np.concatenate([rows for step in steps for rows in step])

    def _people(
        self, rng: np.random.Generator, shifts: Shifts, begin: float, end: float
    ) -> Iterator[Starts]:
        clients = self.office.workstations
        arriving = (begin <= shifts.arrive) & (shifts.arrive < np.minimum(end, shifts.leave))
        yield "logon", shifts.arrive[arriving], clients[arriving]
        for name, rates in self.rates.items():
            times, host = at_desk(rng, shifts, rates * shifts.effort, begin, end)
            if name == "page":
                over_ipv6 = self.dual_stack[host] & (rng.random(len(host)) < 0.5)
                yield name, *_read_on(rng, times, clients[host] + IPV6 * over_ipv6)
            else:
                yield name, times, clients[host]

    def _timers(
        self, rng: np.random.Generator, shifts: Shifts, begin: float, end: float
    ) -> Iterator[Starts]:
        arrive, leave = (np.pad(edge, (0, len(SERVERS))) for edge in (shifts.arrive, shifts.leave))
        for (name, timer), phase in zip(TIMERS.items(), self.phase, strict=True):
            times, machine = ticks(self.periods[name], phase, self.runs[name], begin, end)
            awake = (arrive[machine] <= times) & (times < leave[machine])
            awake |= self.always_on[machine] & timer.unattended
            times += rng.uniform(0, timer.jitter, len(times))
            yield name, times[awake], self.machines[machine[awake]]

        times = begin // DAY * DAY + self.backup_time
        due = self.backs_up & (begin <= times) & (times < end)
        yield "backup", times[due] + rng.uniform(0, MINUTE, due.sum()), self.machines[due]

    def _servers(self, rng: np.random.Generator, begin: float, end: float) -> Iterator[Starts]:
        for name, (daily, night) in SERVER_LOAD.items():
            peak = daily * self.office.hosts / (night * DAY + (1 - night) * 9 * HOUR)
            times = rng.uniform(begin, end, rng.poisson(peak * (end - begin)))
            # A bell around 13:00, with the area of nine hours at its peak.
            daylight = np.exp(-np.pi * ((times % DAY - 13 * HOUR) / (9 * HOUR)) ** 2)
            daylight *= 1 if is_weekday(int(begin // DAY)) else 0.15
            times = times[rng.random(len(times)) < night + (1 - night) * daylight]
            if name == "visit":
                clients = strangers(rng, len(times)) + IPV6 * (rng.random(len(times)) < 0.15)
            elif name == "mail in":
                clients = sites(rng, np.full(len(times), Server.MAIL))
            else:
                clients = np.full(len(times), Server.MAIL if name == "mail out" else Server.DNS)
            yield name, times, clients


def parts_of(day: int, office: Office) -> Iterator[tuple[float, float]]:
    """The beginning and the end of each piece of a day."""
    return pairwise(day * DAY + np.linspace(0, DAY, math.ceil(office.hosts / HOSTS_PER_PIECE) + 1))


def ticks(
    period: Times, phase: NDArray[np.float64], runs: NDArray[np.bool_], begin: float, end: float
) -> tuple[Times, NDArray[np.int64]]:
    """When a timer fires on the machines that run it, and the machine of each time."""
    first, last = (np.ceil(edge / period - phase).astype(np.int64) for edge in (begin, end))
    machine, nth = expand((last - first) * runs)
    return (first[machine] + nth + phase[machine]) * period[machine], machine


def at_desk(
    rng: np.random.Generator, shifts: Shifts, hourly: NDArray[np.float64], begin: float, end: float
) -> tuple[Times, NDArray[np.int64]]:
    """Poisson times within each person's shift, thinner at lunch, and the host of each."""
    since, until = np.clip(shifts.arrive, begin, end), np.clip(shifts.leave, begin, end)
    host, _ = expand(rng.poisson(hourly * (until - since) / HOUR))
    times = rng.uniform(since[host], until[host])
    kept = (np.abs(times % DAY - LUNCH) > HOUR / 2) | (rng.random(len(times)) < 0.4)
    return times[kept], host[kept]


def _read_on(rng: np.random.Generator, times: Times, clients: Addresses) -> tuple[Times, Addresses]:
    """Follow each first page with others, each after some time spent reading."""
    reader, nth = expand(rng.geometric(1 / PAGES, len(times)))
    elapsed = np.cumsum(rng.lognormal(np.log(25), 1.0, len(reader)))
    return times[reader] + elapsed - elapsed[np.arange(len(reader)) - nth], clients[reader]


def expand(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """[2, 0, 1] gives the owners [0, 0, 2], and each item's place with its owner, [0, 1, 0]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
