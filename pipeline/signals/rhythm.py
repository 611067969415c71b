"""Rhythm: how far a series of connections looks like a program's, and how long it goes on.

Each beat adds the log-likelihood ratio of "a timer, with any jitter, that sends the same thing"
against "a person". The sum never falls below 0, so a beacon may begin at any time.

A beacon that rotates its addresses is followed as a *stream*: what one host sends to peers that
nobody else uses, on one port and of about one size.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled, compiled_part
from pipeline.durations import DAY, MINUTE
from pipeline.keys import Keys, mix
from pipeline.signals.fading import spread_out
from pipeline.signals.observations import CHANNELS, Column, Observations, Rows, State

SAME_BEAT_SECONDS = 4.0  # connections that are closer than this belong to one beat
# Quicker beats count for less, since a page that polls for some minutes is no beacon.
FULL_BEAT_SECONDS = 120.0
# The deviations of ln(interval) and of ln(bytes): for a timer, a jittered timer, and a person.
INTERVAL_DEVIATIONS, SIZE_DEVIATIONS = (0.12, 0.6, 1.6), (0.04, 0.2, 1.0)
IRREGULAR_SHARE = 0.1  # This share of a beacon's beats may look like a person's.
MAX_NATS_A_BEAT = 2.0  # so that no rhythm rests on a few beats
SMOOTHING = 0.15  # the share of each error that corrects the usual interval and sizes
RHYTHM_MEMORY = 2 * DAY
SLOT_SECONDS = 10 * MINUTE

_PULSE = [
    Column("beat", "f8"),  # when the last beat began
    *(Column(name, "f4") for name in ("log_period", "log_sent", "log_received", "rhythm")),
    Column("jitter", "f4"),  # the mean error of ln(interval)
    Column("gap", "f4"),  # the mean seconds from one connection to the next
    Column("slots", "f4"),
    Column("peer", "u8"),  # of a stream's last beat
    Column("beats", "u2"),
    Column("in_beat", "u4"),  # connections since the last beat began
]
STREAMS = State("size_streams", _PULSE, rows_per_shard=2048)
TABLES = (State(CHANNELS, _PULSE), STREAMS)


class Rhythm(NamedTuple):
    rhythm: Floats  # nats
    period: Floats  # seconds
    jitter: Floats  # as a share of the period
    slots: Floats  # the ten-minute slots of the last days in which it went on
    stream: Keys
    rotates: Flags  # the rhythm is its stream's, and not its channel's


def measure(seen: Observations) -> Rhythm:
    sizes = np.log1p(seen.sent), np.log1p(seen.received)
    own = _follow(*seen.channels, seen.opens, seen.latest_start, *sizes, seen.peer[:0])

    streams = mix(seen.key, seen.port * seen.service_port, np.round(sizes[0]).astype(np.int64))
    among = seen.calls & seen.outward & ~seen.unanswered & (seen.familiar.other_clients == 0)
    among &= seen.familiar.pair_newness > 0
    claimed = seen.claim(STREAMS.table, streams[among], seen.shard[among])
    beats = seen.opens[among], seen.start[among], sizes[0][among], sizes[1][among]
    shared = _follow(*claimed, *beats, seen.peer[among])
    rotates = spread_out(among, shared[0]) > own[0]
    own[:, rotates] = shared[:, rotates[among]]
    return Rhythm(own[0], own[1], own[2], own[3], streams, rotates)


@compiled
def _follow(
    pulses: Rows,
    slots: Integers,
    fresh: Flags,
    opens: Flags,
    starts: Floats,
    log_sent: Floats,
    log_received: Floats,
    peers: Keys,
) -> Floats:
    """Returns (4, records): the rhythm, the period, the jitter and the slots.

    Only streams have `peers`. A record that does not keep its stream's beat gets zeros.
    """
    found = np.zeros((4, len(slots)))
    for record in range(len(slots)):
        pulse, sent, received = pulses[slots[record]], log_sent[record], log_received[record]
        if fresh[record]:
            pulse["beat"], pulse["log_sent"], pulse["log_received"] = starts[record], sent, received
            pulse["rhythm"] = pulse["log_period"] = pulse["jitter"] = pulse["gap"] = 0
            pulse["beats"] = pulse["in_beat"] = pulse["slots"] = pulse["peer"] = 0
        nats, is_stream = 0.0, len(peers) > 0
        if opens[record] and not fresh[record]:
            pulse["in_beat"] += 1
            if abs(starts[record] - pulse["beat"]) >= SAME_BEAT_SECONDS:
                # A stream that stays with one peer is that peer's channel, and gains nothing.
                counts = not is_stream or pulse["peer"] != peers[record]
                nats = _beat(pulse, starts[record], sent, received, is_stream, counts)
        if is_stream:
            pulse["peer"] = peers[record]
        if nats > 0 or not is_stream:
            found[0, record], found[1, record] = pulse["rhythm"], pulse["gap"]
            found[2, record], found[3, record] = pulse["jitter"], pulse["slots"]
    return found


@compiled_part
def _beat(
    pulse: Rows, start: float, log_sent: float, log_received: float, is_stream: bool, counts: bool
) -> float:
    """Take in one beat, and return how well it fits, in nats."""
    interval = abs(start - pulse["beat"])
    error = math.log(interval) - pulse["log_period"]
    sent_error, received_error = log_sent - pulse["log_sent"], log_received - pulse["log_received"]
    nats = _ratio(error**2, 1, INTERVAL_DEVIATIONS) if pulse["log_period"] else 0.0
    # What was sent chose a stream, so it is no evidence for one. Padding and commands vary the
    # sizes, so they count half.
    squares = received_error**2 + (0 if is_stream else sent_error**2)
    nats += min(_ratio(squares, 2 - is_stream, SIZE_DEVIATIONS), MAX_NATS_A_BEAT) / 2
    nats = min(nats, MAX_NATS_A_BEAT * counts)
    period, kept = math.exp(pulse["log_period"]), math.exp(-interval / RHYTHM_MEMORY)
    weight = math.sqrt(min(interval, period, FULL_BEAT_SECONDS) / FULL_BEAT_SECONDS)
    # A timer goes on from one beat to the next, however slow it is. Anything else fills one slot.
    on_timer = nats > 0 and pulse["rhythm"] > MAX_NATS_A_BEAT
    covered = min(interval, max(SLOT_SECONDS * (not is_stream), 2 * period * on_timer))
    pulse["slots"] = kept * pulse["slots"] + covered / SLOT_SECONDS
    pulse["rhythm"] = max(kept * pulse["rhythm"] + nats * weight, 0)

    # Until there is a rhythm, the latest beats say most about what is usual.
    pulse["beats"] = min(pulse["beats"] + 1, 255) if pulse["rhythm"] else 1
    share = max(1 / pulse["beats"], SMOOTHING)
    # A night's pause is no new period, so one beat corrects by a person's deviation at most.
    reach = np.inf if pulse["beats"] == 1 else INTERVAL_DEVIATIONS[2]
    pulse["log_period"] += share * min(max(error, -reach), reach)
    pulse["log_sent"] += share * min(max(sent_error, -reach), reach)
    pulse["log_received"] += share * min(max(received_error, -reach), reach)
    if error < reach:
        slowly = max(1 / pulse["beats"], SMOOTHING**2)
        pulse["gap"] += slowly * (interval / pulse["in_beat"] - pulse["gap"])
        pulse["jitter"] += slowly * ((abs(error) if pulse["beats"] > 1 else 0) - pulse["jitter"])
    pulse["beat"], pulse["in_beat"] = start, 0
    return nats


@compiled_part
def _ratio(squares: float, dimensions: int, deviations: tuple[float, float, float]) -> float:
    """ln of a beacon's density over a person's, for normal errors with this sum of squares."""
    person, ratio = deviations[2], IRREGULAR_SHARE
    for deviation in (deviations[0], deviations[1]):
        narrower = (person / deviation) ** dimensions
        likelier = narrower * math.exp(0.5 * squares * (person**-2 - deviation**-2))
        ratio += (1 - IRREGULAR_SHARE) / 2 * likelier
    return math.log(ratio)
