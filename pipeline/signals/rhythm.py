"""Rhythm: connections that keep coming, at a period or with the same sizes, as a beacon's do.

On a server no two records of a beacon are adjacent, so an entity's own sequence cannot show it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.keys import Keys, mix
from pipeline.signals import beats
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.baselines import Training
from pipeline.signals.interface import Advice, Signal
from pipeline.signals.observations import Claimed, ModelView, Observations, State, Traits
from pipeline.signals.timers import Timers, are_known, known_cells
from pipeline.words import span

BEACON = 24.0  # nats, to a peer that is new to the whole network
KNOWN_PEER = 8.0  # more, if the host has used it; and for each factor of e in its other clients
VOUCHES = beats.BEST_BEAT  # a relation that kept more than one beat in the baseline has a timer
# Seconds between connections. Anything quicker is a flood, or password guessing.
QUICKEST, QUICKEST_LOGIN, QUICKEST_UNANSWERED = 0.2, 10.0, 2.0
STEADY = 0.35  # jitter, up to which a sentence gives the period without a caveat
QUIET_BEATS = 3  # periods of silence that close its alert

# Until the relations are known, a period that training showed on the same port is no beacon.
RHYTHMIC = 10.0  # nats, from which a period is known
PERIODIC_SHARE = 0.3  # a port with this share of rhythmic records may keep any period, as NTP's
PERIOD_STEP = 0.25  # of ln(period); a known period also covers one step to each side
PERIOD_STEPS = 64  # they reach to 80 days


def _sentence(activity: Activity) -> str:
    verb = "was contacted by" if activity.inbound else "contacted"
    period, jitter = span(activity.last["period"]), activity.last.get("jitter") or 0
    every = f"about every {period}" if jitter <= STEADY else f"every {period} on average"
    lasting = f" for {span(activity.seconds)}" if activity.during else ""
    irregular = ", at irregular times" * (jitter > STEADY)
    return (
        f"{verb} {activity.named_peers} on {activity.named_ports} {every}{lasting}{irregular}"
        f"{activity.failures}{activity.rarity}: this looks like a beacon"
    )


class Measures(NamedTuple):
    rhythm: Floats
    period: Floats  # seconds
    jitter: Floats
    beacon_subject: Keys
    timer: Keys  # this and the rest are as in `Timers`
    beat_period: Floats
    beat_size: Floats
    housekeeping: Flags


@dataclass(frozen=True)
class Rhythm(Signal[Measures]):
    name = "rhythm"
    kind = Kind("beacon", 20, _sentence, specific=True, habitual=False)
    measures = Measures
    published, quoted = ("rhythm", "period"), ("period", "jitter")
    needs_hosts = True
    unmeasured: ClassVar[Mapping[str, float]] = {"period": 1.0}

    port_periods: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # of (port, step)
    timers: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # cells of known ones

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [beats.CHANNEL_PULSES, beats.STREAM_PULSES]

    def measure(self, seen: Observations) -> Measures:
        familiar = seen.familiar
        rotating = seen.opens & ~(seen.internal | seen.inbound | seen.multicast | seen.unanswered)
        rotating &= familiar.new & (familiar.other_clients == 0) & familiar.ready
        keys = mix(seen.key[rotating, None], seen.port[rotating, None], np.arange(beats.STREAMS))
        shards = np.repeat(seen.shard[rotating], beats.STREAMS)
        streams, slots, fresh = seen.claim(beats.STREAM_PULSES.table, keys.ravel(), shards)
        rhythms, periods, jitters, shapes, subjects = beats.follow(
            *seen.channels,
            *Claimed(streams, slots.reshape(keys.shape), fresh.reshape(keys.shape)),
            rotating,
            seen.opens,
            seen.peer,
            seen.latest_start,
            seen.sent,
            seen.received,
        )
        quickest = np.where(seen.unanswered, QUICKEST_UNANSWERED, QUICKEST)
        rhythms[periods < np.where(seen.login, QUICKEST_LOGIN, quickest)] = 0
        rhythms[seen.internal & seen.housekeeping] = 0
        failed = (seen.unanswered & ~seen.housekeeping).astype(int)
        timers = mix(seen.key, seen.port * seen.service_port, failed)
        known_by = Timers(timers, shapes[0], shapes[1], seen.housekeeping)
        return Measures(rhythms, periods, jitters, subjects, *known_by)

    def fit(self, training: Training) -> Self:
        # Among n records, chance alone makes a rhythm of about ln(n) nats.
        rhythmic = pl.col("rhythm") >= max(RHYTHMIC, math.log(len(training.records)) + 3)
        known = training.records.filter(rhythmic)
        steps = np.add.outer([-1, 0, 1], _steps(known["period"].to_numpy()))
        shares = training.records.group_by("port").agg(share=rhythmic.mean())
        periodic = shares.filter(pl.col("share") >= PERIODIC_SHARE)["port"].to_numpy()
        port_periods = [
            mix(known["port"].to_numpy(), steps.clip(0, PERIOD_STEPS - 1)).ravel(),
            mix(periodic[:, None], np.arange(PERIOD_STEPS)).ravel(),
        ]
        return type(self)(np.unique(np.concatenate(port_periods)), known_cells(known))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        others = np.where(
            traits.internal | traits.inbound, familiar.other_service_clients, familiar.other_clients
        )
        needed = BEACON + KNOWN_PEER * (~familiar.new + np.log1p(others))
        strength: Floats = measured.rhythm / needed * (familiar.allowance("rhythm") <= VOUCHES)
        beating = np.flatnonzero(strength)
        timers = Timers._make(getattr(measured, name)[beating] for name in Timers._fields)
        strength[beating[are_known(timers, self.timers)]] = 0
        # Clients often take up more of a shared server together. A day shows whether they did.
        taken_up = familiar.new & ~familiar.new_pair & familiar.server_is_shared
        strength[traits.internal & taken_up] = 0
        if not familiar.ready:
            known = np.isin(mix(traits.port, _steps(measured.period)), self.port_periods)
            strength[known | traits.internal | (measured.jitter > STEADY)] = 0
        return strength

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        flagged = evidence > 1
        quiet = QUIET_BEATS * measured.period * flagged
        return Advice(quiet=quiet, subject=measured.beacon_subject.astype(np.uint64))


def _steps(periods: Floats) -> Integers:
    steps: Integers = np.round(np.log(periods) / PERIOD_STEP).astype(np.int64)
    return steps.clip(0, PERIOD_STEPS - 1)
