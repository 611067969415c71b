"""Long-lived: a connection that stays open for hours, to a peer that is not known for that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.interface import SLACK, Advice, Signal, amount_strength
from pipeline.signals.observations import Observations, Traits
from pipeline.words import size, span

LEAST = 10 * 3600.0  # seconds; streams and notifications stay open for a working day
TALKATIVE = 0.15  # times that, where the client sends most: a shell answers, a browser listens
KEEP_ALIVES = 50e3  # bytes; a client that has sent less has said nothing
INSIDE = 4.0  # times that; shares and terminals are left open overnight
KNOWN_PEER = 2.0  # times that, and as much again for each other client, up to:
MOST_CLIENTS = 3
HELD_OPEN = 3600.0  # seconds; a relation that has reached this in the baseline may go on for any
DOUBLED_AT = 30.0
RETURNS_WITHIN = 26 * 3600.0  # seconds for which its alert stays open


def _sentence(activity: Activity) -> str:
    way = "from" if activity.inbound else "to"
    sent, lasted = size(activity.highest["sent_in_all"]), span(activity.highest["lasted"])
    return (
        f"kept a connection {way} {activity.named_peers} on {activity.named_ports} open for "
        f"{lasted}, in which the client sent {sent}{activity.rarity}"
    )


class Measures(NamedTuple):
    lasted: Floats  # seconds, so far
    sent_in_all: Floats
    talkative: Flags


@dataclass(frozen=True)
class LongLived(Signal[Measures]):
    name = "long_lived"
    kind = Kind("long_connection", 35, _sentence, specific=True)
    measures = Measures
    quoted = ("lasted", "sent_in_all")
    every_row = needs_hosts = True

    def measure(self, seen: Observations) -> Measures:
        sent, received = seen.sent_in_all, seen.received_in_all
        talkative = (received > 0) & (sent > 2 * received) & (sent > KEEP_ALIVES)
        return Measures(seen.lasted * ~seen.unanswered, seen.sent_in_all, talkative)

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        known = np.minimum(familiar.other_clients + ~familiar.new, MOST_CLIENTS)
        least = (
            LEAST * np.where(measured.talkative, TALKATIVE, 1.0) * np.maximum(KNOWN_PEER * known, 1)
        )
        least[traits.internal] *= INSIDE
        usual = familiar.allowance("lasted")
        strength = amount_strength(measured.lasted, np.maximum(least, SLACK * usual), DOUBLED_AT)
        return strength * ((usual < HELD_OPEN) & familiar.ready)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(quiet=np.where(evidence > 1, RETURNS_WITHIN, 0.0))
