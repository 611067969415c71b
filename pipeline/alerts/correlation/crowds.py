"""Crowds: hosts that begin the same thing with one new subject add to each other's score."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import orjson
from pydantic import PlainSerializer, PlainValidator

from pipeline.alerts.correlation.bounded_map import BoundedMap, stable_key
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Record
from pipeline.ranking.weights import TERMS

MAX_COUNTED = 64  # hosts of one crowd; more add little to its score
MAX_WAITING = 16_384  # hosts, over all crowds


def _as_json(finding: Record) -> str:
    return orjson.dumps(finding).decode()


# A finding that waits is kept as JSON, in a third of the memory. It is stored as that object.
_Waiting = Annotated[
    str, PlainValidator(_as_json), PlainSerializer(lambda text: orjson.Fragment(text))
]


@dataclass
class Joiner:
    """One host of a crowd."""

    clock: float
    finding: _Waiting | None  # It is kept only until the host has an alert.


class Crowd(NamedTuple):
    key: int = 0
    hosts: int = 1
    nats: float = 0.0  # what it adds to each of its findings


class Crowds:
    def __init__(self) -> None:
        self.memory = BoundedMap(dict[str, Joiner], MAX_WAITING, len)

    def count(self, finding: Record, has_alert: bool) -> Crowd:
        """Add a finding to the crowd of its kind and subject."""
        if not finding["subject_newness"]:
            return Crowd()
        key, clock = stable_key(finding["kind"], finding["subject"]), finding["clock"]
        together = KINDS[finding["kind"]].together
        known = self.memory.get(key) or {}
        hosts = {host: each for host, each in known.items() if abs(clock - each.clock) <= together}
        if finding["host"] in hosts or len(hosts) < MAX_COUNTED:
            hosts[finding["host"]] = Joiner(clock, None if has_alert else _as_json(finding))
            self.memory[key] = hosts
        nats = TERMS["crowd"].weight * math.log(len(hosts)) * finding["subject_newness"]
        return Crowd(key, len(hosts), nats)

    def release(self, crowd: Crowd) -> list[Record]:
        """The findings that waited for the crowd to have an alert."""
        hosts = self.memory.get(crowd.key) or {}
        if waiting := [orjson.loads(each.finding) for each in hosts.values() if each.finding]:
            self.memory[crowd.key] = {host: Joiner(e.clock, None) for host, e in hosts.items()}
        return waiting
