"""Chains: new hops between inside hosts that follow each other, and are improbable as a path.

Any network makes a few new hops an hour, so a hop adds to a path only what it has beyond that.
A later hop can only make a path less probable, so the order in which hops arrive does not change
which are joined.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.alerts.chain import Step
from pipeline.alerts.correlation.memory import Memory, derived
from pipeline.alerts.correlation.paths import Links, least_probable, surprise_through
from pipeline.alerts.members import MANY
from pipeline.alerts.summaries import record_columns
from pipeline.keys import Keys
from pipeline.records.kinds import FLOWS
from pipeline.signals import hop
from pipeline.signals.activity import Record

ORDINARY = hop.WATCHED * hop.LEAST  # nats
# More than a single hop needs, since a path is the least probable of many that chance strings up.
LEAST = hop.LEAST + 2.0
# After a pause of n times this, the next hop is n times as likely to be a coincidence.
PROMPT = 3600.0  # seconds
LONGEST_PAUSE = 24 * 3600.0
MOST_HOPS_KEPT = 4096
MOST_OF_A_SOURCE = 32  # within LONGEST_PAUSE; more are a scan, which must not push the others out


@dataclass
class KnownHop:
    id: int
    alert: int  # the id of the alert that holds its record, or 0
    surprise: float  # nats, as calibrated
    record: Record

    @property
    def step(self) -> Step:
        fields = (self.record[name] for name in ("ts", "src_ip", "dst_ip", "proto", "dst_port"))
        return Step._make([*fields, round(self.surprise, 2)])


class Linked(NamedTuple):
    """Hops that flagged paths join, in the order of the log."""

    hops: list[KnownHop]
    path: list[KnownHop]  # the least probable of those paths
    surprise: float


class Chains:
    def __init__(self) -> None:
        self.memory = Memory(KnownHop, MOST_HOPS_KEPT)

    def add(self, flows: pl.DataFrame, alerts: Keys) -> list[Linked]:
        """Take in first hops with the ids of their alerts. Return what they have changed."""
        if flows.is_empty():
            return []
        new = self._remember(flows, alerts)
        hops, links = _neighbourhood(new, list(self.memory.values()))
        if not len(links.before):
            return []
        starts = np.array([each.surprise for each in hops])
        flagged = surprise_through(starts, links) > LEAST
        found = []
        kept = Links(links.before[flagged], links.after[flagged], links.surprise[flagged])
        for places, own in _components(len(hops), kept):
            if not new.isdisjoint(hops[place].id for place in places):
                path, surprise = least_probable(starts[places], own)
                joined = [hops[place] for place in places]
                found.append(Linked(joined, [joined[place] for place in path], surprise))
        return found

    def _remember(self, flows: pl.DataFrame, alerts: Keys) -> set[int]:
        times: dict[str, list[float]] = defaultdict(list)
        for each in self.memory.values():
            times[each.record["src_ip"]].append(each.record["ts"])
        kept = []
        for row, (source, time) in enumerate(flows[["src_ip", "ts"]].iter_rows()):
            recent = times[source][-MOST_OF_A_SOURCE:]
            if len(recent) < MOST_OF_A_SOURCE or abs(time - recent[0]) > LONGEST_PAUSE:
                times[source].append(time)
                kept.append(row)
        kept, new = kept[-MOST_HOPS_KEPT:], set()
        records = flows[record_columns(FLOWS)][kept].to_dicts()
        surprises = (hop.LEAST * flows["evidence_hop"][kept]).to_list()
        for row, record, surprise in zip(kept, records, surprises, strict=True):
            id = derived(*(record[name] for name in ("src_ip", "dst_ip", "dst_port", "ts")))
            self.memory[id] = KnownHop(id, int(alerts[row]), surprise, record)
            new.add(id)
        return new


def _neighbourhood(new: set[int], known: list[KnownHop]) -> tuple[list[KnownHop], Links]:
    """The hops that are linked to the new ones through any number of others."""
    leaving, entering = defaultdict(list), defaultdict(list)
    services = {(h.record["src_ip"], h.record["dst_ip"], h.record["dst_port"]) for h in known}
    clients = Counter(service[1:] for service in services)
    # Whatever the model still believes, what many hosts have just taken up is no surprise.
    rare = [h for h in known if clients[h.record["dst_ip"], h.record["dst_port"]] < MANY]
    for each in rare:
        leaving[each.record["src_ip"]].append(each)
        entering[each.record["dst_ip"]].append(each)

    reached = {each.id: each for each in rare if each.id in new}
    waiting, links = list(reached.values()), []
    while waiting:
        this = waiting.pop()
        onward = [(h, s) for h in leaving[this.record["dst_ip"]] if (s := _added(this, h)) > 0]
        links += [(this.id, after.id, surprise) for after, surprise in onward]
        earlier = [h for h in entering[this.record["src_ip"]] if _added(h, this) > 0]
        for other in (*earlier, *(after for after, _ in onward)):
            if other.id not in reached:
                reached[other.id] = other
                waiting.append(other)

    hops = sorted(reached.values(), key=lambda each: (each.record["clock"], each.id))
    place = {each.id: number for number, each in enumerate(hops)}
    table = np.array(sorted((place[a], place[b], s) for a, b, s in links)).reshape(-1, 3)
    return hops, Links(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2])


def _added(before: KnownHop, after: KnownHop) -> float:
    """The nats that `after` adds to a path that ends with `before`, or 0 if it cannot follow it."""
    first, second = before.record, after.record
    pause = second["ts"] - first["ts"] - (first["duration"] or 0)
    if second["ts"] <= first["ts"] or pause > LONGEST_PAUSE or second["dst_ip"] == first["src_ip"]:
        return 0.0
    weaker = min(before.surprise, after.surprise) - ORDINARY
    delay = math.log(max(pause / PROMPT, 1))
    return after.surprise - ORDINARY - delay if weaker > delay else 0.0


def _components(hops: int, links: Links) -> Iterator[tuple[list[int], Links]]:
    """Each set of hops that links join, with those links renumbered for it."""
    joined = coo_array((links.surprise, (links.before, links.after)), shape=(hops, hops))
    _, labels = connected_components(joined, directed=False)
    for label in np.unique(labels[links.before]):
        places, own = np.flatnonzero(labels == label), labels[links.before] == label
        before, after = (np.searchsorted(places, each[own]) for each in links[:2])
        yield places.tolist(), Links(before, after, links.surprise[own])
