"""Novelty: how far a record lies from its own context, and from every well-supported one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.signals.activity import Activity, Kind
from pipeline.signals.interface import Signal
from pipeline.signals.observations import Observations, Traits

DISTANCE_WEIGHT, ISOLATION_WEIGHT = 0.3, 0.7  # a rare context is near itself, but still isolated
ALIEN = 2.5  # at a distance of about 11; an ordinary record has about 1


def _sentence(activity: Activity) -> str:
    return f"{activity.connections}, unlike this network's usual traffic{activity.failures}"


NOVEL = Kind("novel", 70, _sentence)


class Measures(NamedTuple):
    distance: Floats
    isolation: Floats


@dataclass(frozen=True)
class Novelty(Signal[Measures]):
    name = "novelty"
    kind = NOVEL
    measures = Measures
    of_states = True
    published = Measures._fields
    finding = "outlier"

    def measure(self, seen: Observations) -> Measures:
        return Measures(seen.records["distance"].to_numpy(), seen.records["isolation"].to_numpy())

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        distance, isolation = np.log1p(measured.distance), np.log1p(measured.isolation)
        evidence: Floats = DISTANCE_WEIGHT * distance + ISOLATION_WEIGHT * isolation
        return evidence / ALIEN
