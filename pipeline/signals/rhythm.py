"""Rhythm: connections on one channel that keep a period, as a beacon's do.

On a server no two records of a beacon are adjacent, so an entity's own sequence cannot show it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys, mix
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.baselines import PerState, Training
from pipeline.signals.interface import CAP, Advice, Signal
from pipeline.signals.observations import (
    CHANNELS,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)
from pipeline.words import span

BURST_SECONDS = 4.0  # connections closer than this are one beat
FULL_BEAT_SECONDS = 60.0  # quicker beats count for less: a few minutes of retries are no beacon
JITTER = 0.3  # the deviation of ln(interval) that a beacon is expected to have
ON_THE_BEAT = 1.3  # nats for an interval of exactly the period, against random arrivals
MISSED_BEAT = -3.0  # at worst, so that a lost record does not end a rhythm
BEACON = 20.0  # nats: chance no longer explains the rhythm
MAX_RHYTHM = 40.0
PERIOD_GAIN = 0.2  # the share of each error that corrects the period
PROBATION = 7 * 86_400.0  # seconds at full strength, after which a learning run accepts a beacon

RHYTHMIC = 10.0  # nats of rhythm, at least, from which a training record's period becomes known
PERIODIC_SHARE = 0.3  # a port with this share of rhythmic records may keep any period, as NTP's
PERIOD_STEP = 0.25  # of ln(period); a known period also covers one step to each side
PERIOD_STEPS = 64  # they reach to 80 days
_NO_PERIODS = PerState(np.zeros((1, PERIOD_STEPS), bool))


def _sentence(activity: Activity) -> str:
    verb = "was contacted by" if activity.inbound else "contacted"
    lasting = f" for {span(activity.seconds)}" if activity.during else ""
    return (
        f"{verb} {activity.named_peers} on {activity.named_ports} about every "
        f"{span(activity.last['period'])}{lasting}: this looks like a beacon"
    )


class Measures(NamedTuple):
    rhythm: Floats
    period: Floats  # seconds
    past_probation: Flags


@dataclass(frozen=True)
class Rhythm(Signal[Measures]):
    name = "rhythm"
    kind = Kind("beacon", 30, _sentence, specific=True)
    measures = Measures
    published = ("rhythm", "period")
    quoted = ("period",)
    needs_hosts = True
    unmeasured: ClassVar[Mapping[str, float]] = {"period": 1.0}

    state_periods: PerState = _NO_PERIODS  # (contexts, PERIOD_STEPS): those known in each state
    port_periods: Keys = field(default_factory=lambda: np.empty(0, np.uint64))  # of (port, step)

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        times = [Column("beat", "f8"), Column("lasted", "f8")]
        return [State(CHANNELS, [*times, Column("log_period", "f4"), Column("rhythm", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        rhythms, periods, ages = _follow(*seen.channels, seen.start, seen.silence)
        return Measures(rhythms, periods, (ages > PROBATION) & seen.learning)

    def fit(self, training: Training) -> Self:
        # Among n records, chance alone makes a rhythm of about ln(n) nats.
        rhythmic = pl.col("rhythm") >= max(RHYTHMIC, math.log(len(training.records)) + 3)
        beats = training.records.filter(rhythmic)
        steps = np.add.outer([-1, 0, 1], _steps(beats["period"].to_numpy()))
        steps = steps.clip(0, PERIOD_STEPS - 1)
        state_periods = np.zeros((training.contexts, PERIOD_STEPS), bool)
        state_periods[beats["context"].to_numpy(), steps] = True
        shares = training.records.group_by("port").agg(share=rhythmic.mean())
        periodic = shares.filter(pl.col("share") >= PERIODIC_SHARE)["port"].to_numpy()
        port_periods = [
            mix(beats["port"].to_numpy(), steps).ravel(),
            mix(periodic[:, None], np.arange(PERIOD_STEPS)).ravel(),
        ]
        return type(self)(PerState(state_periods), np.unique(np.concatenate(port_periods)))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        """Only channels across the perimeter count: inside a network, timers are everywhere."""
        strength: Floats = np.maximum((measured.rhythm - BEACON) / (MAX_RHYTHM - BEACON), 0)
        strength[traits.internal | measured.past_probation] = 0
        beats = np.flatnonzero(strength)
        steps = _steps(measured.period[beats])
        in_state = self.state_periods[traits.context[beats]][np.arange(len(beats)), steps]
        on_port = np.isin(mix(traits.port[beats], steps), self.port_periods)
        strength[beats[in_state | on_port]] = 0
        return CAP * strength

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        # A beacon has a probation of its own. As a habit, it would excuse all else on its port.
        return Advice(no_habit=evidence > 0, period=np.where(evidence > 0, measured.period, 0.0))


def _steps(periods: Floats) -> Integers:
    steps: Integers = np.round(np.log(periods) / PERIOD_STEP).astype(np.int64)
    return steps.clip(0, PERIOD_STEPS - 1)


@compiled
def _follow(
    channels: Rows, slots: Integers, fresh: Flags, starts: Floats, silences: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each record's rhythm and period, and how long the rhythm has been at its strongest.

    The rhythm is a CUSUM of the log-likelihood ratio that the channel's starts keep a period,
    against random arrivals.
    """
    rhythms, periods, ages = np.empty(len(slots)), np.empty(len(slots)), np.empty(len(slots))
    for record in range(len(slots)):
        channel, start = channels[slots[record]], starts[record]
        if fresh[record]:
            channel["beat"] = start
            channel["log_period"] = channel["rhythm"] = channel["lasted"] = 0
        interval = abs(start - channel["beat"])
        if silences[record] >= BURST_SECONDS and interval >= BURST_SECONDS:
            error = math.log(interval) - channel["log_period"]
            fit = max(ON_THE_BEAT - 0.5 * (error / JITTER) ** 2, MISSED_BEAT)
            gain = fit * min(interval / FULL_BEAT_SECONDS, 1) if fit > 0 else fit
            channel["rhythm"] = min(max(channel["rhythm"] + gain, 0), MAX_RHYTHM)
            if channel["rhythm"] == 0 and fit <= 0:
                channel["log_period"] += error
                channel["lasted"] = 0
            elif fit > MISSED_BEAT:
                channel["log_period"] += PERIOD_GAIN * error
                if channel["rhythm"] >= MAX_RHYTHM + MISSED_BEAT:
                    channel["lasted"] += interval
            channel["beat"] = start
        rhythms[record], ages[record] = channel["rhythm"], channel["lasted"]
        periods[record] = math.exp(channel["log_period"])
    return rhythms, periods, ages
