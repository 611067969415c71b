"""Spread: how many different services a host has tried lately, and how they answered."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.durations import HOUR
from pipeline.signals.fading import distinct, fading_sums
from pipeline.signals.observations import ENTITIES, Column, Observations, State
from pipeline.signals.pace import Pace
from pipeline.signals.volume import Pairs

SPREAD_MEMORY = 4 * HOUR  # long enough for a probe every few minutes to add up
_SUMS = ("failed_inside", "failed_outside", "visited", "exchanged", "lost", "reached")
TABLES = (State(ENTITIES, [Column(name, "f4") for name in _SUMS]),)


class Spread(NamedTuple):
    """The first two count distinct services, and are 0 on a record that adds to neither."""

    # Those that did not answer, on the record's side of the perimeter. Of what a host receives,
    # the ports that were probed and the sources of short logins.
    fan_out: Floats
    visited: Floats  # peers inside that answered, as far as they are new to it and rarely used
    exchanged: Floats  # new peers with which it swapped data on a port that no service has
    lost: Floats  # attempts of the last hour at services that used to answer it, and now do not
    reached: Floats  # attempts at such services that were answered


def measure(seen: Observations, pace: Pace, pairs: Pairs) -> Spread:
    familiar, calls = seen.familiar, seen.calls & ~seen.allowed
    failed, answered = calls & seen.unanswered, calls & ~seen.unanswered
    once = distinct(seen.silence, SPREAD_MEMORY)
    known = familiar.has_answered & ~seen.inbound
    probes = np.where(seen.inbound, distinct(pace.port_silence, SPREAD_MEMORY), once)
    probes = probes * (failed & ~known) + once * (pace.is_login_attempt & seen.inbound & calls)
    # A peer that answers is one place to have been, on however many ports.
    rare = distinct(pairs.silence, SPREAD_MEMORY) * answered * familiar.relation_newness
    rare /= 1 + familiar.other_service_clients
    visits = rare * seen.internal
    swaps = rare * (~seen.service_port & ~seen.inbound & (seen.sent > 0) & (seen.received > 0))

    def summed(name: str, amounts: Floats | Flags, seconds: float = SPREAD_MEMORY) -> Floats:
        return fading_sums(seen.entities, name, amounts, seen.elapsed, seconds)

    inside = summed("failed_inside", probes * seen.internal)
    outside = summed("failed_outside", probes * ~seen.internal)
    adds = (probes > 0) | (visits > 0)
    return Spread(
        fan_out=np.where(seen.internal, inside, outside) * adds,
        visited=summed("visited", visits) * (adds & seen.internal),
        exchanged=summed("exchanged", swaps),
        lost=summed("lost", failed & known, HOUR),
        reached=summed("reached", answered & known & seen.outward, HOUR),
    )
