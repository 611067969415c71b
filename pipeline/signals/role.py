"""Role: a server or a device, which keeps to a few outside peers, calls a new one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.interface import Signal, amount_strength
from pipeline.signals.observations import Observations, Traits
from pipeline.words import counted

LEAST = 5.0  # nats: the host has gained an outside peer once in 150 connections, or less
DOUBLED_AT = 8.0  # times that, which no record reaches: one new peer proves little
FEW_PEERS = 10  # a host with more has no narrow role
# Nor has one that used this many of them, and half of all, only once: a server whose updates come
# from ever new mirrors. A short baseline has seen too few of those to pass FEW_PEERS.
PASSING_PEERS = 3
CONNECTIONS_A_CLIENT = 100  # a server is known by its clients, however little it calls out
AT_AN_ODD_HOUR = 0.7  # nats, in an hour of the day at which the host was never active


def _sentence(activity: Activity) -> str:
    peers = int(activity.first["outside_peers"])
    usual = f"only {counted(peers, 'outside peer')}" if peers else "no outside peer"
    return f"{activity.connections}, though it had {usual} until now{activity.rarity}"


class Measures(NamedTuple):
    role: Floats  # nats of surprise; 0 on all but connections to a new outside peer
    outside_peers: Floats


@dataclass(frozen=True)
class Role(Signal[Measures]):
    name = "role"
    kind = Kind("new_peer", 40, _sentence, specific=True)
    measures = Measures
    published, quoted = ("role",), ("outside_peers",)
    needs_hosts = True

    def measure(self, seen: Observations) -> Measures:
        familiar = seen.familiar
        peers = familiar.of_client("outside_peers").astype(float)
        outward = ~(seen.internal | seen.inbound | seen.multicast) & seen.opens
        outward &= ~seen.housekeeping  # time and name servers come from pools
        # One row with no exchange in it may be a stray packet, or a mangled address.
        talks = ((seen.sent > 0) & (seen.received > 0)) | (seen.connections > 1)
        calls = outward & talks & familiar.new_pair & familiar.ready & (peers <= FEW_PEERS)
        calls &= familiar.other_clients < familiar.index.crowd
        calls &= familiar.of_client("passing_peers") < np.maximum(PASSING_PEERS, peers / 2)
        record = familiar.of_client("connections") + CONNECTIONS_A_CLIENT * familiar.client_serves
        hours = familiar.of_client("hours")
        odd_hour = (hours != 0) & (hours >> (seen.clock // 3600 % 24).astype(np.uint32) & 1 == 0)
        surprise = np.log((1 + record) / (1 + peers) / (1 + familiar.other_clients))
        return Measures(np.maximum(surprise + AT_AN_ODD_HOUR * odd_hour, 0) * calls, peers)

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        return amount_strength(measured.role, np.full(len(measured.role), LEAST), DOUBLED_AT)
