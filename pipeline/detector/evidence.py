"""The default score: a record's novelty, plus bounded evidence from each of the other signals.

Novelty is about 1 for ordinary records and 3 to 5 for alien ones. Every other signal adds nothing
until it passes what training showed, and never more than its cap, so that no signal which is
merely unbounded can outvote the rest. The weights are the same for every network.
"""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.detector.model.version import Model
from pipeline.detector.settings import Evidence
from pipeline.detector.timing import BEACON, MAX_RHYTHM

Signals = Mapping[str, NDArray[Any]]

EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)
CAP = 4.0
DWELL_CAP = 6.0  # a flood must outrank any single alien record
REACH_CAP = 0.25
STRANGE = 2.2  # ln(1 + isolation), at an isolation of 8
LARGE_UPLOAD = 20e6  # bytes


def weigh(model: Model, signals: Signals) -> dict[Evidence, Floats]:
    """The evidence that `update` can have: all but `reach`, which takes a search."""
    norms, rows = model.norms, model.rows(signals["state"])
    ceiling = {name: values[rows] for name, values in norms.ceilings.items()}
    isolation, dwell = np.log1p(signals["isolation"]), signals["dwell"]
    long_stay = 2.0 * _overshoot(dwell, ceiling["dwell"], floor=10)
    strange_stay = 0.4 * np.clip(isolation - STRANGE, 0, 1) * np.log(np.maximum(dwell / 5, 1))
    # A public address is probed all day, in whatever state.
    usual_fan_out = np.maximum(ceiling["fan_out"], signals["inbound"] * norms.limits["fan_in"])
    upload = (1 + signals["sent"]) / np.maximum(ceiling["sent"], LARGE_UPLOAD)
    evidence: dict[Evidence, Floats] = {
        "novelty": 0.3 * np.log1p(signals["distance"]) + 0.7 * isolation,
        "unfamiliar": 0.75 * np.maximum(signals["unfamiliar"] - ceiling["unfamiliar"], 0),
        "repeats": _capped(1.5 * _overshoot(signals["repeats"], norms.limits["repeats"], floor=15)),
        "dwell": _capped(long_stay + strange_stay, DWELL_CAP),
        "order": _capped(0.35 * (signals["order"] - max(norms.limits["order"], 7))),
        "entropy": _capped(0.2 * (signals["entropy"] - norms.limits["entropy"]), 0.5),
        "pace": _capped(4.0 * _overshoot(signals["pace"], ceiling["pace"], floor=25)),
        "fan_out": _capped(3.0 * _overshoot(signals["fan_out"], usual_fan_out, floor=4)),
        "rhythm": CAP * _unknown_rhythm(model, signals),
        "volume": _capped(1.5 * np.log(upload)),
    }
    return {name: _unless_ignored(model, name, values) for name, values in evidence.items()}


def weigh_reach(model: Model, reach: Floats) -> Floats:
    """The evidence of Metric 1, whose negated logarithm `reach` is."""
    evidence = _capped(0.1 * (reach - model.norms.limits["reach"]), REACH_CAP)
    return _unless_ignored(model, "reach", evidence)


def _overshoot(counts: Floats, ceiling: Floats | float, floor: float) -> Floats:
    """How far a count is past its ceiling, in logarithms and relative to that ceiling.

    What is bursty in training is allowed more: 100 against 10 is as far as 10,000 against 100.
    """
    overshoot: Floats = np.log1p(counts) / np.log1p(np.maximum(ceiling, floor)) - 1
    return np.maximum(overshoot, 0)


def _unknown_rhythm(model: Model, signals: Signals) -> Floats:
    """From 0 to 1, on channels across the perimeter. Inside a network, timers are everywhere."""
    strength: Floats = np.maximum((signals["rhythm"] - BEACON) / (MAX_RHYTHM - BEACON), 0)
    strength[signals["internal"]] = 0
    beats = np.flatnonzero(strength)
    known = model.norms.knows_period(
        model.rows(signals["state"][beats]), signals["port"][beats], signals["period"][beats]
    )
    strength[beats[known]] = 0
    return strength


def _capped(evidence: Floats, cap: float = CAP) -> Floats:
    return np.clip(evidence, 0, cap)


def _unless_ignored(model: Model, name: Evidence, evidence: Floats) -> Floats:
    return np.zeros(len(evidence)) if name in model.settings.ignore else np.asarray(evidence, float)
