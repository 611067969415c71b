"""Volume: the bytes that one connection sent, against the most that its state has sent."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import CAP, Advice, Signal
from pipeline.signals.observations import Observations, Traits
from pipeline.words import size

LARGE_UPLOAD = 20e6  # bytes; less is never evidence
WEIGHT = 1.5  # for each factor of e above that


def _sentence(activity: Activity) -> str:
    sent = f"{'received' if activity.inbound else 'sent'} {size(activity.sent)} {activity.where}"
    leaving = activity.peak["direction"] == "outbound"
    return f"{sent}, far more than usual{': this looks like exfiltration' * leaving}"


class Measures(NamedTuple):
    sent: Floats


@dataclass(frozen=True)
class Volume(Signal[Measures]):
    name = "volume"
    kind = Kind("upload", 40, _sentence, specific=True)
    measures = Measures
    needs_hosts = True

    ceilings: PerState = ZEROS

    def measure(self, seen: Observations) -> Measures:
        return Measures(np.fmax(seen.records["src_bytes"].to_numpy(), 0.0))

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("sent")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        usual = np.maximum(self.ceilings[traits.context], LARGE_UPLOAD)
        evidence: Floats = np.clip(WEIGHT * np.log((1 + measured.sent) / usual), 0, CAP)
        return evidence

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        # The evidence has a cap, but an excuse for megabytes must not cover gigabytes.
        return Advice(severity=np.log(np.maximum(measured.sent / LARGE_UPLOAD, 1)))
