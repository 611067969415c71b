"""Gatherings: flows that mean nothing alone, counted until enough hosts show the same."""

import math
from typing import NamedTuple

from pipeline.alerts.correlation.cues import HOUR, PROBED, SETTLED, STRANGER, Cue
from pipeline.alerts.correlation.memory import Memory
from pipeline.alerts.members import EARLIEST, MANY, Member, Members

MOST_WAITING = 32_768  # hosts, over all gatherings
MOST_HOSTS = 1024  # in one: the threshold of a network that is probed all day stops here
ROLLOUT_SHARE, LARGE_ROLLOUT = 0.1, 50  # of the active hosts, and at most; fewer is a fashion
SWEPT, FORGED = 64, 256  # hosts


class Quorum(NamedTuple):
    hosts: int
    seconds: float  # within which they must come
    kind: str  # that their flows then have


def quorums(active_hosts: int, usual_probes: float) -> dict[int, Quorum]:
    """`usual_probes` is the inbound fan-out that a host had in the baseline."""
    rollout = min(max(math.ceil(ROLLOUT_SHARE * active_hosts), MANY), LARGE_ROLLOUT)
    return {
        SETTLED: Quorum(rollout, 48 * HOUR, "change"),
        PROBED: Quorum(min(round(SWEPT * max(usual_probes, 1)), MOST_HOSTS), 4 * HOUR, "scan"),
        STRANGER: Quorum(FORGED, 600.0, "burst"),
    }


class Waiting(NamedTuple):
    """A host's first flow."""

    key: int
    time: float
    address: str
    flagged: bool  # and so already counted in an alert


class Gathered(NamedTuple):
    kind: str
    members: Members
    times: list[float]  # of the flows that waited, and that no alert has counted


class Gatherings:
    def __init__(self) -> None:
        self.memory = Memory(dict[str, Waiting], MOST_WAITING, lambda hosts: 2 + len(hosts))

    def count(self, cue: Cue, quorum: Quorum) -> Gathered | None:
        """The hosts that came before this one, if it completes the quorum."""

        def is_recent(flow: Waiting) -> bool:
            return abs(cue.start - flow.time) <= quorum.seconds

        hosts = self.memory.get(cue.crowd) or {}
        if cue.host in hosts and is_recent(hosts[cue.host]):
            return None
        hosts[cue.host] = Waiting(cue.host_key, cue.start, cue.address, cue.flagged)
        if len(hosts) >= quorum.hosts:
            hosts = {host: flow for host, flow in hosts.items() if is_recent(flow)}
        if len(hosts) < quorum.hosts:
            self.memory[cue.crowd] = hosts
            return None
        self.memory[cue.crowd] = {}
        del hosts[cue.host]
        members = sorted(Member(flow.time, host, flow.address) for host, flow in hosts.items())
        keys = sorted(flow.key for flow in hosts.values())
        times = [flow.time for flow in hosts.values() if not flow.flagged]
        return Gathered(
            quorum.kind, Members(members[:EARLIEST], keys, members[-1].time, len(times)), times
        )
