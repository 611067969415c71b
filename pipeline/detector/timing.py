"""Timing per channel: one host, one peer and one port.

On a server no two records of a beacon are adjacent, so an entity's own sequence cannot show it.
"""

import math
from typing import Any

import numpy as np

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.detector.tracking.table import Rows

PACE_SECONDS = 600.0  # long, so that a page load counts for less than steady guessing
REPEAT_SECONDS = 3600.0
BURST_SECONDS = 4.0  # connections closer than this are one beat
FULL_BEAT_SECONDS = 60.0  # quicker beats count for less: a few minutes of retries are no beacon
JITTER = 0.3  # the deviation of ln(interval) that a beacon is expected to have
ON_THE_BEAT = 1.3  # nats for an interval of exactly the period, against random arrivals
MISSED_BEAT = -3.0  # at worst, so that a lost record does not end a rhythm
BEACON = 20.0  # nats: chance no longer explains the rhythm
MAX_RHYTHM = 40.0
PERIOD_GAIN = 0.2

CHANNEL_FIELDS: list[Any] = [
    ("pace", "f4"),
    ("last", "f8"),
    ("beat", "f8"),
    ("lasted", "f8"),
    ("log_period", "f4"),
    ("rhythm", "f4"),
]
REPEAT_FIELDS: list[Any] = [("repeats", "f4"), ("last", "f8")]


@compiled
def follow_channels(
    channels: Rows, slots: Integers, fresh: Flags, starts: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return each record's pace, rhythm and period, how long the rhythm has been at its strongest,
    and how long the channel had been silent. Times are in seconds.

    The pace is a fading count of the channel's connections. The rhythm is a CUSUM of the
    log-likelihood ratio that their starts keep a period, against random arrivals.
    """
    paces, rhythms = np.empty(len(slots)), np.empty(len(slots))
    periods, ages, silences = np.empty(len(slots)), np.empty(len(slots)), np.empty(len(slots))
    for record in range(len(slots)):
        channel, start = channels[slots[record]], starts[record]
        if fresh[record]:
            channel["last"] = channel["beat"] = start
            channel["pace"] = channel["log_period"] = channel["rhythm"] = channel["lasted"] = 0
        silence, interval = abs(start - channel["last"]), abs(start - channel["beat"])
        channel["pace"] = 1 + channel["pace"] * math.exp(-silence / PACE_SECONDS)
        channel["last"] = start
        if silence >= BURST_SECONDS and interval >= BURST_SECONDS:
            error = math.log(interval) - channel["log_period"]
            fit = max(ON_THE_BEAT - 0.5 * (error / JITTER) ** 2, MISSED_BEAT)
            gain = fit * min(interval / FULL_BEAT_SECONDS, 1) if fit > 0 else fit
            channel["rhythm"] = min(max(channel["rhythm"] + gain, 0), MAX_RHYTHM)
            if channel["rhythm"] == 0 and fit <= 0:
                channel["log_period"] += error
                channel["lasted"] = 0
            elif fit > MISSED_BEAT:
                channel["log_period"] += PERIOD_GAIN * error
                if channel["rhythm"] >= MAX_RHYTHM + MISSED_BEAT:
                    channel["lasted"] += interval
            channel["beat"] = start
        paces[record], rhythms[record] = channel["pace"], channel["rhythm"]
        periods[record], ages[record] = math.exp(channel["log_period"]), channel["lasted"]
        silences[record] = np.inf if fresh[record] else silence
    return paces, rhythms, periods, ages, silences


@compiled
def count_repeats(rows: Rows, slots: Integers, fresh: Flags, clocks: Floats) -> Floats:
    """A fading count of the records that share a row."""
    repeats = np.empty(len(slots))
    for record in range(len(slots)):
        row, clock = rows[slots[record]], clocks[record]
        kept = 0.0 if fresh[record] else row["repeats"]
        row["repeats"] = 1 + kept * math.exp(-abs(clock - row["last"]) / REPEAT_SECONDS)
        row["last"] = clock
        repeats[record] = row["repeats"]
    return repeats
