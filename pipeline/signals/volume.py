"""Volume: what one host exchanged with one peer within about a day, over all ports."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import DAY, HOUR
from pipeline.keys import mix
from pipeline.signals.fading import LAST_USED, distinct, fading_sums, silences
from pipeline.signals.observations import Claimed, Column, Observations, State

_SUMS = ("sent", "received", "uploaded", "held", "routine", "tools", "calls", "names", "name_bytes")
PAIRS = State(
    "pairs",
    [LAST_USED, Column("held_until", "f8"), *(Column(name, "f4") for name in _SUMS)],
    rows_per_shard=12_288,
)
TABLES = (PAIRS,)


class Pairs(NamedTuple):
    """Each record's row for its host and peer, and how long that row had been unused."""

    claimed: Claimed
    silence: Floats

    @classmethod
    def of(cls, seen: Observations) -> "Pairs":
        # What the user has allowed is summed apart, so that it weighs on nothing else.
        claimed = seen.claim(PAIRS.table, mix(seen.pair, seen.allowed), seen.shard)
        return cls(claimed, silences(claimed, seen.clock))

    def summed(self, column: str, amounts: Floats | Flags) -> Floats:
        return fading_sums(self.claimed, column, amounts, self.silence, DAY)


class Volume(NamedTuple):
    sent: Floats  # bytes, from the client
    received: Floats
    # The bytes sent, as far as their connections were one-sided. A download's requests count for
    # next to nothing, a video call for little, and a tunnel that brings a third back for much.
    uploaded: Floats
    held: Floats  # seconds for which a long connection was open
    routine: Floats  # answered calls for names, addresses or the time
    tools: Floats  # distinct ports of remote administration
    adds_upload: Flags  # the record is a noticeable part of `uploaded`
    adds_bytes: Flags
    adds_time: Flags


def measure(seen: Observations, pairs: Pairs) -> Volume:
    sent, received = seen.sent * ~seen.incidental, seen.received * ~seen.incidental
    # An echo only repeats what was sent, so it makes no conversation.
    answers = seen.received_in_all * ~seen.icmp
    upload = sent * (seen.sent_in_all / (1 + seen.sent_in_all + answers)) ** 4
    ends = np.where(seen.unanswered | seen.incidental, -np.inf, seen.end)
    rows, slots, fresh = pairs.claimed
    # A connection of an hour counts half, so that renewed sessions add up and page loads do not.
    counted = seen.lasted / (seen.lasted + HOUR) * (ends > -np.inf)
    time = _newly_covered(rows["held_until"], slots, fresh, seen.lasted, ends) * counted
    out, back = pairs.summed("sent", sent), pairs.summed("received", received)
    uploaded, held = pairs.summed("uploaded", upload), pairs.summed("held", time)
    # The first slices of a connection have faded, but it must count as it would in a single row.
    held = np.maximum(held, seen.lasted * counted)
    return Volume(
        out,
        back,
        uploaded,
        held,
        routine=pairs.summed("routine", seen.calls & seen.housekeeping & ~seen.unanswered),
        tools=pairs.summed("tools", distinct(seen.silence, DAY) * seen.administration),
        adds_upload=_is_noticeable(upload, uploaded),
        adds_bytes=_is_noticeable(sent + received, out + back),
        adds_time=_is_noticeable(time, held),
    )


def _is_noticeable(part: Floats, whole: Floats) -> Flags:
    """A small request after a theft is no part of that theft."""
    return part > whole / 10_000


@compiled
def _newly_covered(
    until: Floats, slots: Integers, fresh: Flags, lasted: Floats, ends: Floats
) -> Floats:
    """The seconds of each connection that no earlier one of its pair has covered."""
    seconds = np.zeros(len(slots))
    for record in range(len(slots)):
        before = -np.inf if fresh[record] else until[slots[record]]
        if ends[record] > -np.inf:
            seconds[record] = min(lasted[record], abs(ends[record] - before))
            before = ends[record]
        until[slots[record]] = before
    return seconds
