"""Fan-out: a fading count of the distinct channels on which an entity got no answer."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.records.conn_state import UNANSWERED
from pipeline.signals.activity import SEVERAL, Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import CAP, Advice, Signal, overshoot
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)
from pipeline.words import counted

FADING_SECONDS = 900.0
WEIGHT = 3.0
LEAST_CEILING = 4  # channels; any host meets a few dead ones

# A scan also finds open ports, and then hangs up. Some sensors count headers as bytes.
PROBE = UNANSWERED | ((pl.col("src_packets") <= 4) & (pl.col("src_bytes").fill_null(0) <= 240))


def _sentence(activity: Activity) -> str:
    ports = activity.named_ports
    probed = f"was probed on {ports} by" if activity.inbound else f"probed {ports} on"
    attempts = counted(activity.records, "failed or empty attempt")
    verdict = ": this looks like a scan" * (activity.records >= SEVERAL)
    return f"{probed} {activity.named_peers}{activity.during}, with {attempts}{verdict}"


class Measures(NamedTuple):
    fan_out: Floats  # 0 on records that were answered
    first_probe: Flags  # unanswered, on a new channel


@dataclass(frozen=True)
class FanOut(Signal[Measures]):
    name = "fan_out"
    kind = Kind("scan", 10, _sentence, specific=True, notable_from=SEVERAL, early=PROBE)
    measures = Measures
    published = ("fan_out",)
    finding = "scan"
    hostile = needs_hosts = True

    ceilings: PerState = ZEROS
    inbound_ceiling: float = 0.0  # a public address is probed all day, in whatever state

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("fan_out", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        fan_outs = _count(*seen.entities, seen.elapsed, seen.unanswered, seen.silence)
        return Measures(fan_outs, seen.unanswered & seen.channels.fresh)

    def fit(self, training: Training) -> Self:
        fan_out = pl.col("fan_out")
        return type(self)(training.ceilings(fan_out), training.ceiling(fan_out * pl.col("inbound")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        usual = np.maximum(self.ceilings[traits.context], traits.inbound * self.inbound_ceiling)
        return np.clip(WEIGHT * overshoot(measured.fan_out, usual, LEAST_CEILING), 0, CAP)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(inexcusable=measured.first_probe)


@compiled
def _count(
    entities: Rows,
    slots: Integers,
    fresh: Flags,
    elapsed: Floats,
    unanswered: Flags,
    silences: Floats,
) -> Floats:
    fan_outs = np.zeros(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        if fresh[record]:
            entity["fan_out"] = 0
        elif entity["fan_out"]:
            entity["fan_out"] *= math.exp(-elapsed[record] / FADING_SECONDS)
        if unanswered[record]:
            # Add only what this channel's last probe has faded by, so that it counts once.
            entity["fan_out"] -= math.expm1(-silences[record] / FADING_SECONDS)
            fan_outs[record] = entity["fan_out"]
    return fan_outs
