"""Fan-out: a fading count of the distinct channels on which an entity got no answer."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.records.conn_state import UNANSWERED
from pipeline.signals.activity import MOSTLY, SEVERAL, Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.fading import distinct_channels
from pipeline.signals.interface import SLACK, Advice, Signal, count_strength
from pipeline.signals.observations import (
    ENTITIES,
    Column,
    ModelView,
    Observations,
    State,
    Traits,
)
from pipeline.words import counted

FADING_SECONDS = 900.0
LEAST = 10  # channels; any host meets a few dead ones
DEAD_LINKS = 25  # on common ports outside, since one web page can name many dead servers

# A scan also finds open ports, and then hangs up. Some sensors count headers as bytes.
PROBE = UNANSWERED | ((pl.col("src_packets") <= 4) & (pl.col("src_bytes").fill_null(0) <= 240))


def _sentence(activity: Activity) -> str:
    ports, peers, during = activity.named_ports, activity.named_peers, activity.during
    verdict = ": this looks like a scan" * (activity.records >= SEVERAL)
    if activity.inbound and activity.failed < MOSTLY * activity.records:
        sources = f"{activity.highest['spraying']:,.0f} new sources came within hours"
        return (
            f"was tried on {ports} by {peers}{during}; {sources}: this looks like password spraying"
        )
    if activity.failed < MOSTLY * activity.records:
        new = "which it had not used before and few others do"
        return f"connected to {peers} on {ports}{during}, {new}{verdict}"
    probed = f"was probed on {ports} by" if activity.inbound else f"probed {ports} on"
    attempts = counted(activity.failed, "failed or empty attempt")
    return f"{probed} {peers}{during}, with {attempts}{verdict}"


SCAN = Kind(
    "scan", 10, _sentence, specific=True, habitual=False, of_host=True, notable_from=SEVERAL,
    early=PROBE,
)  # fmt: skip


class Measures(NamedTuple):
    fan_out: Floats  # 0 on records that were answered
    first_probe: Flags  # unanswered, on a new channel
    dead_link: Flags


@dataclass(frozen=True)
class FanOut(Signal[Measures]):
    name = "fan_out"
    kind = SCAN
    measures = Measures
    published = ("fan_out",)
    finding = "scan"
    hostile = needs_hosts = True

    ceilings: PerState = ZEROS  # they stand in until the relations are known
    inbound_ceiling: float = 0.0  # a public address is probed all day, in whatever state

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("fan_out", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        probes = seen.unanswered & ~seen.multicast
        fan_outs = distinct_channels(seen, "fan_out", probes.astype(float), FADING_SECONDS)
        links = seen.service_port & ~(seen.internal | seen.inbound | seen.login)
        return Measures(fan_outs, probes & seen.channels.fresh, links)

    def fit(self, training: Training) -> Self:
        fan_out = pl.col("fan_out")
        return type(self)(training.ceilings(fan_out), training.ceiling(fan_out * pl.col("inbound")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        usual = np.where(traits.inbound, self.inbound_ceiling, familiar.of_client("fan_out"))
        if not familiar.ready:
            usual = np.maximum(usual, self.ceilings[traits.context])
        least = np.where(measured.dead_link, DEAD_LINKS, LEAST)
        return count_strength(measured.fan_out, np.maximum(SLACK * usual, least))

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(inexcusable=measured.first_probe, watched=measured.first_probe)
