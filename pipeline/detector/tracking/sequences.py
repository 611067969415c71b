"""What `update` follows per entity: its clock, its last states, its dwell and its fan-out."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.detector.tracking.table import Rows
from pipeline.markov import PADDING

Windows = NDArray[np.int32]  # (records, hops + 1) states, newest last, padded on the left

LATE = 3600.0  # seconds behind its entity's clock
LATE_IN_A_ROW = 4  # then it was the clock that was wrong
FAN_OUT_SECONDS = 900.0

ENTITY_FIELDS: list[Any] = [
    ("late", "u1"),
    ("fan_out", "f4"),
    ("number", "i8"),
    ("clock", "f8"),
    ("dwell", "i8"),
    ("hsmm_version", "i8"),
]


@compiled
def advance_clocks(
    entities: Rows, slots: Integers, fresh: Flags, times: Floats, probes: Floats
) -> tuple[Integers, Floats, Floats]:
    """Return each record's number within its entity, the entity's clock, and the fan-out.

    A late record happens "now", and one from the future moves the clock only until a few sane
    ones have followed. Where `times` is NaN, a record lasts one second. The fan-out is a fading
    sum of `probes`, and is 0 on records where that is NaN.
    """
    numbers = np.empty(len(slots), np.int64)
    clocks, fan_outs = np.empty(len(slots)), np.zeros(len(slots))
    for record in range(len(slots)):
        entity = entities[slots[record]]
        number = 0 if fresh[record] else entity["number"] + 1
        time = float(number) if math.isnan(times[record]) else times[record]
        if fresh[record]:
            entity["clock"], entity["late"], entity["fan_out"] = time, 0, 0
        entity["late"] = entity["late"] + 1 if time < entity["clock"] - LATE else 0
        if time > entity["clock"] or entity["late"] >= LATE_IN_A_ROW:
            if entity["fan_out"]:
                entity["fan_out"] *= math.exp(-abs(time - entity["clock"]) / FAN_OUT_SECONDS)
            entity["clock"], entity["late"] = time, 0
        if not math.isnan(probes[record]):
            entity["fan_out"] += probes[record]
            fan_outs[record] = entity["fan_out"]
        numbers[record] = entity["number"] = number
        clocks[record] = entity["clock"]
    return numbers, clocks, fan_outs


@compiled
def slide(windows: Windows, slots: Integers, fresh: Flags, states: Integers) -> Windows:
    """Push each state into its entity's window, and return the window as it is then."""
    length = windows.shape[1]
    slid = np.empty((len(slots), length), windows.dtype)
    for record in range(len(slots)):
        window = windows[slots[record]]
        for place in range(length - 1):
            window[place] = PADDING if fresh[record] else window[place + 1]
            slid[record, place] = window[place]
        slid[record, length - 1] = window[length - 1] = states[record]
    return slid


@compiled
def count_dwell(entities: Rows, slots: Integers, stays: Flags) -> Integers:
    """The length of each entity's run in its state, this record included."""
    dwells = np.empty(len(slots), np.int64)
    for record in range(len(slots)):
        entity = entities[slots[record]]
        dwells[record] = entity["dwell"] = entity["dwell"] + 1 if stays[record] else 1
    return dwells


@compiled
def mark_version(entities: Rows, slots: Integers, fresh: Flags, version: int) -> Flags:
    """Which records must start their entity's filter anew, as the first under this HSMM."""
    restarts = np.empty(len(slots), np.bool_)
    for record in range(len(slots)):
        entity = entities[slots[record]]
        restarts[record] = fresh[record] or entity["hsmm_version"] != version
        entity["hsmm_version"] = version
    return restarts


@compiled
def window_means(
    windows: NDArray[np.float32], slots: Integers, restarts: Flags, surprises: Floats
) -> Floats:
    """The average information entropy of each entity's last states, or of as many as it has."""
    length = windows.shape[1]
    means = np.empty(len(slots))
    for record in range(len(slots)):
        window = windows[slots[record]]
        total, count = 0.0, 1
        for place in range(length - 1):
            window[place] = -1 if restarts[record] else window[place + 1]
            if window[place] >= 0:
                total, count = total + window[place], count + 1
        window[length - 1] = max(surprises[record], 0.0)
        means[record] = (total + window[length - 1]) / count
    return means
