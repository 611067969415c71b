"""A signal for the test that adds one: a count of each entity's connections to SSH."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from pipeline.signals.activity import Kind
from pipeline.signals.interface import Signal

from pipeline.arrays import Floats
from pipeline.signals.baselines import ZEROS, PerState
from pipeline.signals.observations import ENTITIES, Column, State

HEAD_START = 1000  # of the entities that were stored before this signal existed


def sentence(activity):
    return f"{activity.connections}, which makes {activity.highest['logins']:.0f} logins"


class Measures(NamedTuple):
    logins: Floats
    on_port: Floats


@dataclass(frozen=True)
class Toy(Signal[Measures]):
    name = "toy"
    kind = Kind("toy", 0, sentence, specific=True)
    measures = Measures
    published = quoted = Measures._fields
    needs_hosts = True

    ceilings: PerState = ZEROS

    @classmethod
    def state(cls, model):
        return [
            State(ENTITIES, [Column("logins", "i4", default=HEAD_START)]),
            State("toy", [Column("on_port", "i4")], rows_per_shard=64),
        ]

    def measure(self, seen):
        ssh = seen.records["dst_port"].eq_missing(22).to_numpy()
        ports = seen.claim("toy", seen.port ^ seen.key, seen.shard)
        return Measures(count(seen.entities, "logins", ssh), count(ports, "on_port", ssh))

    def fit(self, training):
        return replace(self, ceilings=training.ceilings(pl.col("logins")))

    def weigh(self, measured, traits):
        return 5.0 * (measured.logins > self.ceilings[traits.context])


def count(claimed, column, counted):
    stored, counts = claimed.rows[column], np.zeros(len(counted))
    for record, (slot, fresh) in enumerate(zip(claimed.slots, claimed.fresh, strict=True)):
        stored[slot] = counted[record] + (0 if fresh else stored[slot])
        counts[record] = stored[slot] * counted[record]
    return counts
