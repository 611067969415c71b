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
# What a connection counts, where it is not a probe or a visit to a workstation.
UNKNOWN_HOST = 0.7  # it may be a server that the baseline never showed
DEAD_LINK = 0.2  # no answer outside, on a common port or from a peer that once gave one
NEGOTIATED_PORT = 0.1  # FTP and RPC are answered on a new port each time
EXPLORER = 10  # a host with this many rare or dead peers is allowed twice as many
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
        familiar, probe, new = seen.familiar, seen.unanswered, seen.familiar.new
        visit = np.where(familiar.server_is_active, 1.0, UNKNOWN_HOST)
        inside = np.where(probe, 1.0, np.where(seen.service_port, visit, NEGOTIATED_PORT))
        outside = np.where(seen.service_port, DEAD_LINK * new, np.where(new, 1.0, DEAD_LINK))
        outside *= probe & ~seen.inbound & ~seen.multicast
        others = familiar.other_service_clients
        weights = np.where(seen.internal, inside * new, outside) / (1 + others / HALF_AT_CLIENTS)
        weights *= seen.opens & familiar.ready & (others < familiar.index.crowd)
        return Measures(distinct_channels(seen, "spread", weights, FADING_SECONDS))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        explored = familiar.of_client("rare_inside_peers") + familiar.of_client(
            "dead_outside_peers"
        )
        usual = 1 + explored / EXPLORER
        usual[familiar.of_client("connections") == 0] = NEWCOMER
        return count_strength(measured.spread, LEAST * usual)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(quiet=np.where(evidence > 1, FADING_SECONDS, 0.0))
