"""Intrusions: findings of different stages that add up, on one device or along hops.

Each host keeps its strongest finding of each stage for some days, weak ones too. The strongest step
of a story counts in full. Each other step adds what it has beyond the ordinary, less what chance
explains: that the host has many such findings, or that many other hosts have one as strong.
"""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pipeline.alerts.correlation.bounded_map import TabledMap, stable_key
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Record
from pipeline.kinds.kind import has_unknown_peer
from pipeline.ranking.findings import REPORTED_RISE
from pipeline.ranking.weights import NATS, TERMS
from pipeline.relations.index import SEVERAL_HOSTS

REMEMBERED = KINDS["intrusion"].quiet
ORDINARY_NATS = 4.0  # Any host may show a step of this strength by chance.
# The other steps must add as much as one that is worth an alert by itself.
MIN_ADDED_NATS = NATS - ORDINARY_NATS
MAX_HOSTS = 8192  # hosts whose steps are remembered
MAX_LISTED = 16  # hosts of one intrusion, hops of one host, and subjects of one stage
_STAGES = tuple(dict.fromkeys(kind.stage for kind in KINDS.values() if kind.stage))


@dataclass
class Step:
    finding: Record
    began: float
    alert: int  # the id of the alert that holds its finding, or 0
    rivals: list[int]  # the subjects of the host's findings of this stage


@dataclass
class Host:
    steps: dict[str, Step] = field(default_factory=dict)  # by stage
    hops_out: dict[str, Step] = field(default_factory=dict)  # by the host that was reached
    reached_from: list[str] = field(default_factory=list)
    intrusion: int = 0
    # No step's clock lies outside these two times. They spare a look at each, and are not stored.
    span: Annotated[tuple[float, float], Field(exclude=True)] = (-math.inf, math.inf)


class Story(NamedTuple):
    """The steps of one intrusion, as they stand now."""

    ids: list[int]  # The first is its own id. The others are intrusions that it absorbs.
    steps: list[Step]  # in order of time
    added_nats: float


class Intrusions:
    def __init__(self) -> None:
        self.memory = TabledMap(Host, MAX_HOSTS, _numbers, 3 * len(_STAGES))

    def add(self, finding: Record, alert: int) -> Story | None:
        """The story that this finding begins or changes, if there is one."""
        kind, clock, name = KINDS[finding["kind"]], finding["clock"], finding["host"]
        # What outsiders try on a host says nothing about it, until one of them gets in.
        if not kind.stage or (finding["direction"] == "inbound" and kind.stage != "entry"):
            return None
        host = self._host(name, clock)
        changed = _improve(host.steps, kind.stage, finding, alert)
        if kind.name == "lateral" and len(host.hops_out) < MAX_LISTED:
            changed |= _improve(host.hops_out, finding["peer"], finding, alert)
            target = self._host(finding["peer"], clock)
            if name not in target.reached_from:
                target.reached_from = [*target.reached_from, name][-MAX_LISTED:]
                self.memory[stable_key(finding["peer"])] = target
        if not changed:
            return None
        self.memory[stable_key(name)] = host
        return self._story(name, clock)

    def _host(self, name: str, clock: float) -> Host:
        if (host := self.memory.get(id := stable_key(name))) is None:
            return Host()
        earliest, latest = host.span
        if max(clock - earliest, latest - clock) > REMEMBERED:
            earliest = latest = clock
            for steps in (host.steps, host.hops_out):
                for key, step in list(steps.items()):
                    if abs(clock - (own := step.finding["clock"])) > REMEMBERED:
                        del steps[key]
                    else:
                        earliest, latest = min(earliest, own), max(latest, own)
            self.memory.refresh(id)
        host.span = min(earliest, clock), max(latest, clock)  # a step may be added at this clock
        if not host.steps:
            host.intrusion = 0
        return host

    def _linked(self, name: str, clock: float) -> tuple[dict[str, Host], list[Step]]:
        """The hosts that hops link to this one, and those hops."""
        known = cache(lambda each: self._host(each, clock))
        hosts, hops, waiting = {name: known(name)}, {}, [name]
        while waiting and len(hosts) < MAX_LISTED:
            this = waiting.pop()
            ends = [(this, to) for to in hosts[this].hops_out]
            for pair in (*ends, *((source, this) for source in hosts[this].reached_from)):
                source, target = map(known, pair)
                hop = source.hops_out.get(pair[1])
                if hop and _links(hop, target):
                    hops[pair] = hop
                    for each, host in zip(pair, (source, target), strict=True):
                        if each not in hosts:
                            hosts[each] = host
                            waiting.append(each)
        return hosts, list(hops.values())

    def _story(self, name: str, clock: float) -> Story | None:
        hosts, hops = self._linked(name, clock)
        entered = {hop.finding["peer"]: hop.began for hop in sorted(hops, key=lambda h: -h.began)}
        steps = [
            step
            for each, host in hosts.items()
            for step in host.steps.values()
            if step.began >= entered.get(each, -math.inf)
        ]
        steps.sort(key=lambda step: (-step.finding["score"], step.began))
        if len({KINDS[step.finding["kind"]].stage for step in (*steps, *hops)}) < 2:
            return None
        # Most stories fail even if chance explains nothing, which spares a look at all hosts.
        if sum(step.finding["score"] * NATS - ORDINARY_NATS for step in steps[1:]) < MIN_ADDED_NATS:
            return None
        added = [
            self._added(step, steps[:place], hosts[step.finding["host"]])
            for place, step in enumerate(steps)
        ]
        if (nats := TERMS["stages"].weight * sum(added[1:])) < MIN_ADDED_NATS:
            return None
        adding = (step for step, own in zip(steps, added, strict=True) if own or step is steps[0])
        by_finding = {step.finding["finding"]: step for step in (*hops, *adding)}
        ids = list(dict.fromkeys(host.intrusion for host in hosts.values() if host.intrusion))
        story = sorted(by_finding.values(), key=lambda step: (step.began, step.finding["finding"]))
        ids = ids or [stable_key("intrusion", story[0].finding["finding"], story[0].began)]
        for each, host in hosts.items():
            if host.intrusion != ids[0]:
                host.intrusion = ids[0]
                self.memory[stable_key(each)] = host
        return Story(ids, story, nats)

    def _added(self, step: Step, stronger: list[Step], host: Host) -> float:
        """The nats that a step of this host adds to the stronger ones."""
        finding, earlier = step.finding, [other.finding for other in stronger]
        first = 3 * _STAGES.index(KINDS[finding["kind"]].stage)
        clocks, scores, subjects = self.memory.table()[first : first + 3]
        recent = np.abs(clocks - finding["clock"]) <= REMEMBERED
        hosts_with_subject = np.count_nonzero(recent & (subjects == float(finding["subject"])))
        is_poll = finding["kind"] == "beacon" and not has_unknown_peer(finding)
        is_rollout = hosts_with_subject >= SEVERAL_HOSTS and (is_poll or "hop" in finding["terms"])
        # A chain has added its hops up already, and one exchange can look like several stages.
        is_chained = finding["kind"] == "lateral" and any(o["kind"] == "lateral" for o in earlier)
        if is_rollout or is_chained or any(_is_one_exchange(finding, o) for o in earlier):
            return 0.0
        as_strong = int(np.count_nonzero(recent & (scores >= finding["score"])))
        other_findings = sum(len(each.rivals) - 1 for each in host.steps.values())
        chance = math.log(1 + other_findings) + math.log(max(as_strong, 1)) / 2
        nats = max(finding["score"] * NATS - ORDINARY_NATS - chance, 0)
        # A step with the same peer or subject as a stronger one repeats its evidence, so counts
        # half.
        same = any(o[name] == finding[name] for o in earlier for name in ("subject", "peer"))
        return float(nats / (1 + same))


def _numbers(host: Host) -> list[float]:
    """The clock, the score and the subject of its step of each stage."""
    return [
        host.steps[stage].finding[name] if stage in host.steps else -math.inf
        for stage in _STAGES
        for name in ("clock", "score", "subject")
    ]


def _links(hop: Step, target: Host) -> bool:
    """Whether a hop may have carried an intrusion to its target.

    The hop must be flagged, or be on a port that can run commands. And after it, a finding that is
    nearly worth an alert must have begun on the target.
    """
    could_infect = "risky_port" in hop.finding["terms"] or hop.finding["score"] >= 1
    followed = (step.finding["score"] for step in target.steps.values() if step.began >= hop.began)
    return bool(could_infect and max(followed, default=0) >= 1 - 2 * REPORTED_RISE)


def _is_one_exchange(*findings: Record) -> bool:
    """They rest on the same connections, as do a beacon and an upload in regular pieces.

    A theft in one large connection is a step of its own, even over the beacon's channel.
    """
    by_kind = {finding["kind"]: finding for finding in findings}
    same_port = len({(each["host"], each["port"]) for each in findings}) == 1
    if set(by_kind) == {"beacon", "upload"}:
        beacon, upload = by_kind["beacon"], by_kind["upload"]
        # The pieces may go to changing addresses. Then the beacon's calls are of their size.
        if beacon["peer"] != upload["peer"]:
            return same_port and 2 * beacon["added_bytes"] > upload["added_bytes"]
        if 2 * upload["added_bytes"] > upload["sent"]:
            return False
    return same_port and len({each["peer"] for each in findings}) == 1


def _improve(steps: dict[str, Step], key: str, finding: Record, alert: int) -> bool:
    """Keep the stronger finding, and refresh one that goes on. Return whether anything changed."""
    id, began = finding["finding"], min(finding["since"], finding["ts"])
    if (step := steps.get(key)) is None:
        steps[key] = Step(finding, began, alert, [finding["subject"]])
        return True
    before, same = step.finding, step.finding["finding"] == id
    rival = finding["subject"] not in step.rivals and len(step.rivals) < MAX_LISTED
    if rival:
        step.rivals.append(finding["subject"])
    if finding["score"] >= before["score"] + REPORTED_RISE:
        step.finding, step.began, step.alert = finding, step.began if same else began, alert
    elif same and (finding["clock"] - before["clock"] > REMEMBERED / 12 or alert > step.alert == 0):
        step.finding = finding | {name: before[name] for name in ("score", "terms")}
        step.alert = alert or step.alert
    return rival or step.finding is not before
