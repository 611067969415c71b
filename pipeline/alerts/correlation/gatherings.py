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


class Gatherings:
    def __init__(self) -> None:
        self.memory = Memory(
            dict[str, tuple[int, float, str]], MOST_WAITING, lambda hosts: 2 + len(hosts)
        )

    def count(self, cue: Cue, quorum: Quorum) -> Members | None:
        """All its hosts, if this one completes the quorum."""
        hosts = self.memory.get(cue.crowd) or {}
        if cue.host in hosts and abs(cue.start - hosts[cue.host][1]) <= quorum.seconds:
            return None
        hosts[cue.host] = (cue.host_key, cue.start, cue.address)
        if len(hosts) >= quorum.hosts:
            hosts = {h: e for h, e in hosts.items() if abs(cue.start - e[1]) <= quorum.seconds}
        if len(hosts) < quorum.hosts:
            self.memory[cue.crowd] = hosts
            return None
        self.memory[cue.crowd] = {}
        members = sorted(Member(time, host, other) for host, (_, time, other) in hosts.items())
        keys = sorted(key for key, _, _ in hosts.values())
        return Members(members[:EARLIEST], keys, members[-1].time)
