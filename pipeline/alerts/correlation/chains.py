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

from pipeline.alerts.chain import Step
from pipeline.alerts.correlation.bounded_map import BoundedMap, stable_key
from pipeline.alerts.correlation.paths import Links, least_probable, surprise_through
from pipeline.alerts.members import MANY_HOSTS
from pipeline.durations import DAY, HOUR
from pipeline.kinds.activity import Record
from pipeline.ranking.weights import NATS, TERMS, WEAK

ORDINARY_NATS = WEAK * NATS  # the surprise of a new hop that any network makes by chance
# Chance alone strings up many paths and the least probable is picked, so this much is taken off.
CHANCE_NATS = 2.0
# A hop that comes n times this pause after the last is n times as likely to be a coincidence, so it
# adds ln(n) nats less. A quicker hop adds more, up to what it would after a quarter of this pause.
USUAL_PAUSE = HOUR
LONGEST_PAUSE = DAY
MAX_HOPS_KEPT = 4096
# A host with more hops than this within LONGEST_PAUSE is scanning, and must not push others out.
MAX_HOPS_OF_A_HOST = 32


@dataclass
class KnownHop:
    id: int
    alert: int  # the id of the alert that holds its finding, or 0
    finding: Record

    @property
    def surprise(self) -> float:
        return float(self.finding["score"] * NATS)

    @property
    def step(self) -> Step:
        fields = (self.finding[name] for name in ("ts", "src_ip", "dst_ip", "proto", "dst_port"))
        return Step._make([*fields, round(self.surprise, 2)])


class Linked(NamedTuple):
    """Hops that flagged paths join, in the order of the log."""

    hops: list[KnownHop]
    path: list[KnownHop]  # the least probable of those paths
    surprise: float

    @property
    def score(self) -> float:
        return (self.surprise - CHANCE_NATS) / NATS


class Chains:
    def __init__(self) -> None:
        self.memory = BoundedMap(KnownHop, MAX_HOPS_KEPT)

    def add(self, findings: list[tuple[int, Record]]) -> list[Linked]:
        """Take in findings of hops with the ids of their alerts. Return what they have changed."""
        if not (new := self._remember(findings)):
            return []
        hops, links = _neighbourhood(new, list(self.memory.values()))
        if not len(links.before):
            return []
        starts = np.array([each.surprise for each in hops])
        flagged = surprise_through(starts, links) > NATS + CHANCE_NATS
        found = []
        kept = Links(links.before[flagged], links.after[flagged], links.surprise[flagged])
        for places, own in _components(len(hops), kept):
            if not new.isdisjoint(hops[place].id for place in places):
                path, surprise = least_probable(starts[places], own)
                joined = [hops[place] for place in places]
                found.append(Linked(joined, [joined[place] for place in path], surprise))
        return found

    def _remember(self, findings: list[tuple[int, Record]]) -> set[int]:
        recent: dict[str, list[KnownHop]] = defaultdict(list)
        for each in self.memory.values() if findings else ():
            recent[each.finding["host"]].append(each)
        new = set()
        for alert, finding in findings:
            own = recent[finding["host"]]
            own[:] = (h for h in own if abs(finding["ts"] - h.finding["ts"]) <= LONGEST_PAUSE)
            known = next((h for h in own if h.finding["finding"] == finding["finding"]), None)
            if known is None and len(own) < MAX_HOPS_OF_A_HOST:
                own.append(
                    known := KnownHop(stable_key(finding["finding"], finding["ts"]), 0, finding)
                )
            elif known is None or finding["score"] <= known.finding["score"]:
                continue
            known.finding, known.alert = finding, known.alert or alert
            self.memory[known.id] = known
            new.add(known.id)
        return new


def _neighbourhood(new: set[int], known: list[KnownHop]) -> tuple[list[KnownHop], Links]:
    """The hops that are linked to the new ones through any number of others."""
    leaving, entering = defaultdict(list), defaultdict(list)
    hosts_by_subject = Counter(
        subject for subject, _ in {(h.finding["subject"], h.finding["host"]) for h in known}
    )
    # A service that many hosts have just begun to use is no surprise, even if the model lacks it.
    rare = [hop for hop in known if hosts_by_subject[hop.finding["subject"]] < MANY_HOSTS]
    for each in rare:
        leaving[each.finding["host"]].append(each)
        entering[each.finding["peer"]].append(each)

    reached = {each.id: each for each in rare if each.id in new}
    waiting, links = list(reached.values()), []
    while waiting:
        this = waiting.pop()
        onward = [(h, s) for h in leaving[this.finding["peer"]] if (s := _added(this, h)) > 0]
        links += [(this.id, after.id, surprise) for after, surprise in onward]
        earlier = [h for h in entering[this.finding["host"]] if _added(h, this) > 0]
        for other in (*earlier, *(after for after, _ in onward)):
            if other.id not in reached:
                reached[other.id] = other
                waiting.append(other)

    hops = sorted(reached.values(), key=lambda each: (each.finding["clock"], each.id))
    place = {each.id: number for number, each in enumerate(hops)}
    table = np.array(sorted((place[a], place[b], s) for a, b, s in links)).reshape(-1, 3)
    return hops, Links(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2])


def _added(before: KnownHop, after: KnownHop) -> float:
    """The nats that `after` adds to a path that ends with `before`, or 0 if it cannot follow it."""
    first, second = before.finding, after.finding
    pause = second["ts"] - first["ts"] - (first["duration"] or 0)
    if second["ts"] <= first["ts"] or pause > LONGEST_PAUSE or second["peer"] == first["host"]:
        return 0.0
    weaker = min(before.surprise, after.surprise) - ORDINARY_NATS
    delay = math.log(max(pause / USUAL_PAUSE, 1 / 4))
    added = TERMS["path_search"].weight * (after.surprise - ORDINARY_NATS - delay)
    return added if weaker > delay else 0.0


def _components(hops: int, links: Links) -> Iterator[tuple[list[int], Links]]:
    """Each set of hops that links join, with those links renumbered for it."""
    # Each hop ends up with the lowest number in its set. Importing SciPy for this would take a
    # tenth of a hunt's time.
    labels = np.arange(hops)
    while (labels[links.before] != labels[links.after]).any():
        np.minimum.at(labels, links.before, labels[links.after])
        np.minimum.at(labels, links.after, labels[links.before])
        labels = labels[labels]
    for label in np.unique(labels[links.before]):
        places, own = np.flatnonzero(labels == label), labels[links.before] == label
        before, after = (np.searchsorted(places, each[own]) for each in links[:2])
        yield places.tolist(), Links(before, after, links.surprise[own])
