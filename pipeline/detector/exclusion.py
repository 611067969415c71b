"""Records that the user keeps out of training, by network and by time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags
from pipeline.errors import RarepathError
from pipeline.records.kinds import kind_of_batch
from pipeline.records.networks import Networks
from pipeline.words import parse_time


@dataclass(frozen=True)
class Exclusion:
    networks: Networks | None
    since: float = -math.inf
    until: float = math.inf

    @classmethod
    def parse(cls, text: str) -> Self:
        """`NETWORK`, `FROM..TO` or `NETWORK@FROM..TO`. Either time may be left out."""
        network, at, period = text.rpartition("@")
        if not at and ".." not in period:
            return cls(Networks([text]))
        since, dots, until = period.partition("..")
        try:
            times = _time(since, -math.inf), _time(until, math.inf)
            if not dots or times[0] >= times[1]:
                raise ValueError
        except ValueError:
            raise RarepathError(
                f"cannot exclude {text!r}: write the period like 2026-01-05..2026-01-06T12:00, "
                "the earlier time first"
            ) from None
        return cls(Networks([network]) if at else None, *times)

    def matches(self, flows: pl.DataFrame) -> Flags:
        """Flows that started in the period, with either end in the network."""
        if not kind_of_batch(flows).has_hosts:
            raise RarepathError("KDD rows have no address or time to exclude them by")
        starts = flows["ts"].to_numpy()
        matches: Flags = (starts >= self.since) & (starts < self.until)
        if self.networks:
            matches &= np.any([self.networks.contains(flows[e]) for e in ("src_ip", "dst_ip")], 0)
        return matches


def excluded(records: pl.DataFrame, exclusions: Sequence[str]) -> Flags:
    left_out = np.zeros(len(records), bool)
    for text in exclusions:
        left_out |= Exclusion.parse(text).matches(records)
    return left_out


def _time(text: str, default: float) -> float:
    return parse_time(text).timestamp() if text else default
