"""Pace: a fading count of the connections on one channel. It finds floods and guessing."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.activity import MOSTLY, SEVERAL, Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import CAP, Signal, overshoot
from pipeline.signals.observations import (
    CHANNELS,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)

FADING_SECONDS = 600.0  # long, so that a page load counts for less than steady guessing
WEIGHT = 4.0
LEAST_CEILING = 25  # connections; a page load makes this many
FLOOD_RATE = 2.0  # connections a second
FLOOD_SECONDS = 10  # a shorter burst is judged as if it had lasted this long
LOGINS = {
    "tcp/21": "FTP", "tcp/22": "SSH", "tcp/23": "Telnet", "tcp/110": "POP3", "tcp/143": "IMAP",
    "tcp/445": "SMB", "tcp/1433": "SQL Server", "tcp/3306": "MySQL", "tcp/3389": "RDP",
    "tcp/5432": "PostgreSQL", "tcp/5900": "VNC",
}  # fmt: skip


def _sentence(activity: Activity) -> str:
    made, records, pace = activity.connections, activity.records, activity.highest["pace"]
    if max(records / max(activity.seconds, FLOOD_SECONDS), pace / FADING_SECONDS) >= FLOOD_RATE:
        return f"{made}{activity.failures}: this looks like a flood"
    login = LOGINS.get(next(iter(activity.ports)))
    if login and records >= SEVERAL and activity.failed < MOSTLY * records:
        return f"{made}, far faster than usual: this looks like {login} password guessing"
    among = f", among {pace:,.0f} that came" if records < SEVERAL else ","
    return f"{made}{among} far faster than usual{activity.failures}"


class Measures(NamedTuple):
    pace: Floats


@dataclass(frozen=True)
class Pace(Signal[Measures]):
    name = "pace"
    kind = Kind("burst", 20, _sentence, specific=True, notable_from=SEVERAL)
    measures = Measures
    published = quoted = Measures._fields
    finding = "flood"
    hostile = needs_hosts = True

    ceilings: PerState = ZEROS

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(CHANNELS, [Column("pace", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        return Measures(_count(*seen.channels, seen.silence))

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("pace")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        usual = self.ceilings[traits.context]
        return np.clip(WEIGHT * overshoot(measured.pace, usual, LEAST_CEILING), 0, CAP)


@compiled
def _count(channels: Rows, slots: Integers, fresh: Flags, silences: Floats) -> Floats:
    paces = np.empty(len(slots))
    for record in range(len(slots)):
        channel = channels[slots[record]]
        kept = 0.0 if fresh[record] else channel["pace"]
        channel["pace"] = 1 + kept * math.exp(-silences[record] / FADING_SECONDS)
        paces[record] = channel["pace"]
    return paces
