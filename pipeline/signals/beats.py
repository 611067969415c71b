"""The kernel of the rhythm signal: how far a series of connections looks like a program's.

Each beat adds the log-likelihood ratio of "a timer, with any jitter, sending the same thing"
against "a person". The sum is a CUSUM: it never falls below 0, so a beacon may begin at any time.
"""

import math
from typing import Any

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys
from pipeline.signals.observations import CHANNELS, Column, Rows, State

BEAT_SECONDS = 4.0  # connections closer than this to a beat are part of it
FULL_BEAT_SECONDS = 120.0  # quicker beats count for less: minutes of polling are no beacon
FULL_BEAT_CONNECTIONS = 15  # but hundreds of connections are, so this many count as a full beat
# Deviations of ln(interval), and of ln(bytes): under a steady timer, a jittered one, and a person.
INTERVALS, SIZES = (0.12, 0.6, 1.6), (0.04, 0.2, 1.0)
STEADY, JITTERED, IRREGULAR = 0.45, 0.45, 0.1  # the shares of a beacon's beats that are each
SIZE_GAIN, SIZE_LOSS = 1.5, -0.7  # nats at most: programs repeat sizes, and commands vary them
BEST_BEAT = 2.0  # nats, so that no rhythm rests on a few beats
MAX_RHYTHM = 48.0
SMOOTHING = 0.15  # the share of each error that corrects the usual interval and sizes
SMALL = 20.0  # bytes, added before a logarithm

# Whatever its timing, no person keeps connecting to one peer all day without a break.
BREAK_SECONDS, NATS_AN_HOUR = 900.0, 3.0

# A beacon that rotates its addresses is followed across channels, by the sizes that it repeats.
STREAMS = 6  # for each entity and port
SAME_SHAPE = 0.45  # of ln(bytes), each way
ROTATIONS, LATELY = 3, 10  # changes of peer, in about so many beats, that make more than a channel
SHARED_FROM = 10.0  # nats, from which a stream's channels share one alert

_PULSE = [
    Column("beat", "f8"),  # when the last one began
    Column("log_period", "f4"),
    Column("log_sent", "f4"),
    Column("log_received", "f4"),
    Column("rhythm", "f4"),
    Column("jitter", "f4"),  # the mean error of ln(interval)
    Column("gap", "f4"),  # the mean seconds from one connection to the next
    Column("beats", "u2"),
    Column("in_beat", "u4"),  # connections since the last beat began
    Column("subject", "u8"),
]
CHANNEL_PULSES = State(CHANNELS, [*_PULSE, Column("unbroken", "f4")])  # seconds
STREAM_PULSES = State(
    "streams", [*_PULSE, Column("peer", "u8"), Column("rotations", "f4")], rows_per_shard=2048
)


@compiled
def follow(
    channels: Rows,
    slots: Integers,
    fresh: Flags,
    streams: Rows,
    stream_slots: Integers,
    fresh_streams: Flags,
    rotating: Flags,
    opens: Flags,
    peers: Keys,
    starts: Floats,
    sent: Floats,
    received: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Keys]:
    """Return each record's rhythm, period, jitter, timer, and its alert's subject or 0.

    The timers are (2, records): ln(seconds) from one beat to the next, and ln(bytes sent).
    `stream_slots` and `fresh_streams` are (rotating records, STREAMS).
    """
    size, nth = len(slots), 0
    rhythms, periods, jitters = np.zeros(size), np.ones(size), np.zeros(size)
    timers, subjects = np.zeros((2, size)), np.zeros(size, np.uint64)
    for record in range(size):
        channel, start = channels[slots[record]], starts[record]
        out, back = math.log(SMALL + sent[record]), math.log(SMALL + received[record])
        if fresh[record]:
            _begin(channel, start, out, back)
            channel["unbroken"] = 0
        elif opens[record]:
            before = channel["beat"]
            _beat(channel, start, out, back, SIZE_GAIN)
            # Rows come a little out of order, so a step back in time is taken off.
            moved = channel["beat"] - before
            channel["unbroken"] = 0 if moved > BREAK_SECONDS else channel["unbroken"] + moved
        persistence = min(NATS_AN_HOUR * channel["unbroken"] / 3600, MAX_RHYTHM)
        rhythms[record] = max(channel["rhythm"], persistence)
        periods[record] = max(channel["gap"], 1e-3)
        jitters[record] = channel["jitter"]
        timers[0, record], timers[1, record] = channel["log_period"], channel["log_sent"]
        if rotating[record]:
            stream = streams[
                _choose(streams, stream_slots[nth], fresh_streams[nth], start, out, back)
            ]
            nth += 1
            # Sizes chose the stream, so they are no evidence for it.
            fit = _beat(stream, start, out, back, 0.0)
            stream["rotations"] += (stream["peer"] != peers[record]) - stream["rotations"] / LATELY
            stream["peer"] = peers[record]
            if stream["rotations"] > ROTATIONS and (fit > 0 or not fresh[record]):
                if max(stream["rhythm"], channel["rhythm"]) >= SHARED_FROM:
                    if not stream["subject"]:
                        stream["subject"] = channel["subject"] or peers[record]
                    channel["subject"] = channel["subject"] or stream["subject"]
                if stream["rhythm"] > rhythms[record]:
                    rhythms[record], periods[record] = stream["rhythm"], max(stream["gap"], 1e-3)
                    jitters[record] = stream["jitter"]
                    timers[0, record], timers[1, record] = stream["log_period"], stream["log_sent"]
        subjects[record] = channel["subject"]
    return rhythms, periods, jitters, timers, subjects


@compiled
def _choose(
    streams: Rows, slots: Integers, fresh: Flags, start: float, out: float, back: float
) -> int:
    """The stream of this shape. If there is none, the weakest one begins anew."""
    chosen, nearest, weakest, least = -1, SAME_SHAPE, 0, np.inf
    for place in range(len(slots)):
        stream = streams[slots[place]]
        if fresh[place]:
            _begin(stream, -np.inf, -1.0, -1.0)
        apart = max(abs(out - stream["log_sent"]), abs(back - stream["log_received"]))
        if apart < nearest:
            chosen, nearest = slots[place], apart
        # A nat for each hour of silence, so that a stream which has stopped gives way in the end.
        strength = stream["rhythm"] + min(stream["beats"], 3) - abs(start - stream["beat"]) / 3600
        if strength < least:
            weakest, least = slots[place], strength
    if chosen < 0:
        chosen = weakest
        _begin(streams[chosen], start, out, back)
        streams[chosen]["rotations"] = streams[chosen]["peer"] = 0
    return int(chosen)


@compiled
def _begin(pulse: Any, start: float, out: float, back: float) -> None:
    pulse["beat"], pulse["log_sent"], pulse["log_received"] = start, out, back
    pulse["rhythm"] = pulse["log_period"] = pulse["jitter"] = pulse["gap"] = 0
    pulse["beats"] = pulse["in_beat"] = pulse["subject"] = 0


@compiled
def _beat(pulse: Any, start: float, out: float, back: float, size_gain: float) -> float:
    """Take in one connection, and return how well its time fits, in nats."""
    interval = abs(start - pulse["beat"])
    pulse["in_beat"] += 1
    if interval < BEAT_SECONDS:
        return 0.0
    error = math.log(interval) - pulse["log_period"]
    errors = out - pulse["log_sent"], back - pulse["log_received"]
    timing = _ratio(error**2, 1, INTERVALS) if pulse["log_period"] else 0.0
    sizes = min(max(_ratio(errors[0] ** 2 + errors[1] ** 2, 2, SIZES), SIZE_LOSS), size_gain)
    by_time = min(interval, math.exp(pulse["log_period"])) / FULL_BEAT_SECONDS
    by_number = min(pulse["in_beat"], BEAT_SECONDS) / FULL_BEAT_CONNECTIONS  # one a second at most
    weight = min(max(by_time, by_number), 1)
    gain = min(timing + sizes, BEST_BEAT) * weight
    pulse["rhythm"] = min(max(pulse["rhythm"] + gain, 0), MAX_RHYTHM)

    # Until there is a rhythm, the latest beats say most about what is usual.
    pulse["beats"] = min(pulse["beats"] + 1, 99) if pulse["rhythm"] else 1
    share = max(1 / pulse["beats"], SMOOTHING)
    reach = np.inf if pulse["beats"] == 1 else INTERVALS[2]  # a night's pause is no new period
    pulse["log_period"] += share * min(max(error, -reach), reach)
    pulse["log_sent"] += share * min(max(errors[0], -reach), reach)
    pulse["log_received"] += share * min(max(errors[1], -reach), reach)
    if error < reach:
        slowly = max(1 / pulse["beats"], SMOOTHING / 4)
        pulse["gap"] += slowly * (interval / pulse["in_beat"] - pulse["gap"])
        pulse["jitter"] += slowly * ((abs(error) if pulse["beats"] > 1 else 0) - pulse["jitter"])
    pulse["beat"], pulse["in_beat"] = start, 0
    return timing


@compiled
def _ratio(squares: float, dimensions: int, deviations: tuple[float, float, float]) -> float:
    """ln of a beacon's density over a person's, for normal errors with this sum of squares."""
    person, ratio = deviations[2], IRREGULAR
    for share, deviation in ((STEADY, deviations[0]), (JITTERED, deviations[1])):
        narrower = (person / deviation) ** dimensions
        ratio += share * narrower * math.exp(0.5 * squares * (person**-2 - deviation**-2))
    return math.log(ratio)
