"""Pace: a fading count of the connections on one channel. It finds floods and guessing."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.records.ports import LOGINS
from pipeline.signals.activity import MOSTLY, SEVERAL, Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import SLACK, Signal, count_strength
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
LEAST = 200  # connections; a few page loads without keep-alive make half as many
LEAST_LOGINS = 40  # nobody mistypes a password so often
FLOOD_RATE = 2.0  # connections a second
FLOOD_SECONDS = 10  # a shorter burst is judged as if it had lasted this long
LEAST_FLOOD = 100  # records; a few dozen quick lookups are no flood


def _sentence(activity: Activity) -> str:
    made, records, pace = activity.connections, activity.records, activity.highest["pace"]
    rate = max(records / max(activity.seconds, FLOOD_SECONDS), pace / FADING_SECONDS)
    if rate >= FLOOD_RATE and max(records, pace - LEAST) >= LEAST_FLOOD:
        return f"{made}{activity.failures}: this looks like a flood"
    login = activity.peak["proto"] == "tcp" and LOGINS.get(activity.peak["dst_port"])
    if login and records >= SEVERAL and activity.failed < MOSTLY * records:
        return f"{made}, far faster than usual: this looks like {login} password guessing"
    among = f", among {pace:,.0f} that came" if records < SEVERAL else ","
    return f"{made}{among} far faster than usual{activity.failures}"


class Measures(NamedTuple):
    pace: Floats
    refused: Flags


@dataclass(frozen=True)
class Pace(Signal[Measures]):
    name = "pace"
    kind = Kind("burst", 25, _sentence, specific=True, habitual=False, notable_from=SEVERAL)
    measures = Measures
    published = quoted = ("pace",)
    finding = "flood"
    hostile = multicast = needs_hosts = True

    ceilings: PerState = ZEROS  # they stand in until the relations are known

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(CHANNELS, [Column("pace", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        return Measures(_count(*seen.channels, seen.silence, seen.opens), seen.unanswered)

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("pace")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        # A crowd can make a new proxy busy, but its failures and its logins are an outbreak.
        in_baseline = familiar.allowance("pace", of_crowd="trained_pace")
        usual = np.where(traits.login | measured.refused, in_baseline, familiar.allowance("pace"))
        if not familiar.ready:
            usual = np.maximum(usual, self.ceilings[traits.context])
        least = np.where(traits.login, LEAST_LOGINS, LEAST)
        return count_strength(measured.pace, np.maximum(SLACK * usual, least))


@compiled
def _count(channels: Rows, slots: Integers, fresh: Flags, silences: Floats, opens: Flags) -> Floats:
    paces = np.empty(len(slots))
    for record in range(len(slots)):
        channel = channels[slots[record]]
        kept = 0.0 if fresh[record] else channel["pace"]
        channel["pace"] = opens[record] + kept * math.exp(-silences[record] / FADING_SECONDS)
        paces[record] = channel["pace"]
    return paces
