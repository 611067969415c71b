"""Spread: a host reaches, over hours, many services that it has never used and few others do.

It finds the scans that fan-out misses: slow ones, and those that touch only live hosts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.signals.fading import distinct_channels
from pipeline.signals.fan_out import SCAN
from pipeline.signals.interface import Advice, Signal, count_strength
from pipeline.signals.observations import ENTITIES, Column, ModelView, Observations, State, Traits

FADING_SECONDS = 4 * 3600.0
LEAST = 8  # services
HALF_AT_CLIENTS = 4  # a service with this many other clients counts half
# What a connection counts, where it is not a probe of the inside or a visit to a workstation.
UNKNOWN_HOST = 0.7  # it may be a server that the baseline never showed
OUTSIDE_PROBE = 0.2  # dead addresses are common on the Internet
NEGOTIATED_PORT = 0.1  # FTP and RPC are answered on a new port each time
EXPLORER = 10  # a host with this many rare inside peers in the baseline is allowed twice as many
NEWCOMER = 2.0  # and one that the baseline lacks this many times, since all is new to it


class Measures(NamedTuple):
    spread: Floats  # 0 on records that do not add to it


@dataclass(frozen=True)
class Spread(Signal[Measures]):
    name = "spread"
    kind = SCAN
    measures = Measures
    published = Measures._fields
    hostile = needs_hosts = True

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        return [State(ENTITIES, [Column("spread", "f4")])]

    def measure(self, seen: Observations) -> Measures:
        familiar, probe = seen.familiar, seen.unanswered
        visit = np.where(familiar.server_is_active, 1.0, UNKNOWN_HOST)
        inside = np.where(probe, 1.0, np.where(seen.service_port, visit, NEGOTIATED_PORT))
        outside = OUTSIDE_PROBE * (probe & ~seen.inbound & ~seen.multicast)
        others = familiar.other_service_clients
        weights = np.where(seen.internal, inside, outside) / (1 + others / HALF_AT_CLIENTS)
        weights *= seen.opens & familiar.new & familiar.ready & (others < familiar.index.crowd)
        return Measures(distinct_channels(seen, "spread", weights, FADING_SECONDS))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        usual = 1 + familiar.of_client("rare_inside_peers") / EXPLORER
        usual[familiar.of_client("connections") == 0] = NEWCOMER
        return count_strength(measured.spread, LEAST * usual)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(quiet=np.where(evidence > 1, FADING_SECONDS, 0.0))
