"""Crowds: hosts that have a peer, a service or a source in common share one alert.

A flagged flow belongs to its episode's alert, unless a crowd takes it. The alert of the first
host becomes the crowd's when a second host is about to open one for the same thing, so the
crowd needs no new id. That holds only while the first alert is about nothing else.

`Router._decide` is the rule, flow by flow. `Router._route` only spares it the flows whose answer
is already known, so where batches are cut changes nothing.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.correlation.cues import SCAN, Cue
from pipeline.alerts.correlation.gatherings import Gathered, Gatherings, Quorum
from pipeline.alerts.correlation.memory import Memory, derived
from pipeline.alerts.correlation.storms import Storms
from pipeline.alerts.kinds import KIND_NAMES
from pipeline.alerts.members import MANY
from pipeline.arrays import Flags
from pipeline.keys import Keys, mix

RETURNS = 4 * 24  # hours after its alert has ended, for which a crowd keeps its id
SPREADS = 24  # the same, for which a peer that is new to the network waits for more hosts
OUTBREAK = 3  # hosts that scan for the same port, each within an hour or so of another
SLICE = 4096  # flows, after which the shortcuts learn of new crowds
VARIOUS = 0


@dataclass
class Route:
    """What is known of an id that has an alert."""

    subject: int = VARIOUS  # of all its flows
    port: int = VARIOUS
    shared: bool = False  # it is a crowd's or a storm's, and no longer its episode's
    outbreak: bool = False  # it has absorbed the scans of other hosts
    into: int = 0  # the id that has absorbed it


@dataclass
class Crowd:
    id: int
    until: int  # the hour in which its alert ends
    hosts: list[int]  # the keys of the first MANY
    young: bool = True  # its peer was new to the network
    vague: bool = False  # mere oddness with a known peer, which must not absorb an attack there
    gathered: bool = False  # it has met a quorum, so watched flows join it too

    @property
    def large(self) -> bool:
        return self.gathered or len(self.hosts) >= MANY

    @property
    def shared(self) -> bool:
        return self.gathered or len(self.hosts) > 1

    def admits(self, cue: Cue) -> bool:
        returning = self.large or (self.shared and cue.host_key in self.hosts)
        return cue.hour <= self.until + (RETURNS if returning else SPREADS * self.young)


@dataclass
class Routed:
    ids: Keys  # of each flow's alert, or 0 for none
    kinds: NDArray[np.uint8]
    storms: set[int] = field(default_factory=set)  # the ids among them that are summaries
    gathered: list[tuple[int, Gathered]] = field(default_factory=list)  # hosts that came earlier
    merges: list[tuple[int, int]] = field(default_factory=list)  # an id, and the one that takes it


class Router:
    def __init__(self, most_alerts: int, storm_rate: int) -> None:
        self._routes, self._crowds = Memory(Route, 2 * most_alerts), Memory(Crowd, 2 * most_alerts)
        self._scanners = Memory(list[tuple[int, int]], most_alerts)  # by port: id and last hour
        self._gatherings, self._storms = Gatherings(), Storms(storm_rate)
        self.memories: dict[str, Memory[Any]] = {
            "routes": self._routes,
            "crowds": self._crowds,
            "scanners": self._scanners,
            "gatherings": self._gatherings.memory,
            "storms": self._storms.memory,
        }

    def route(self, cues: pl.DataFrame, quorums: dict[int, Quorum]) -> Routed:
        routed = Routed(np.zeros(len(cues), np.uint64), cues["kind"].to_numpy().copy())
        for start in range(0, len(cues), SLICE):
            self._route(cues.slice(start, SLICE), start, quorums, routed)
        return routed

    def current(self, id: int) -> int:
        """The alert that now holds what this one held."""
        while (route := self._routes.get(id)) and route.into:
            id = route.into
        return id

    def is_shared(self, id: int) -> bool:
        return bool((route := self._routes.get(id)) and route.shared)

    def join(self, ids: list[int]) -> None:
        """The first of these alerts absorbs the others, and is then about various things."""
        for id in ids:
            self._routes[id] = Route(into=ids[0] * (id != ids[0]))

    def _route(
        self, cues: pl.DataFrame, start: int, quorums: dict[int, Quorum], routed: Routed
    ) -> None:
        columns = {name: cues[name].to_numpy() for name in Cue._fields[:-3]}
        ids, kinds = routed.ids[start : start + len(cues)], routed.kinds[start : start + len(cues)]
        known = self._take_large_crowds(columns, ids, kinds, quorums)
        rows = np.flatnonzero(~known & (columns["flagged"] | (columns["watch"] != 0)))
        if not len(rows):
            return
        likeness = self._likeness({name: values[rows] for name, values in columns.items()})
        _, firsts, alike = np.unique(likeness, return_index=True, return_inverse=True)
        deciding = rows[np.sort(firsts)]
        for row, values in zip(deciding.tolist(), cues[deciding].iter_rows(), strict=True):
            ids[row], kinds[row] = self._decide(Cue(*values), quorums, routed)
        ids[rows], kinds[rows] = ids[rows[firsts]][alike], kinds[rows[firsts]][alike]

    def _take_large_crowds(
        self,
        columns: dict[str, NDArray[Any]],
        ids: Keys,
        kinds: NDArray[np.uint8],
        quorums: dict[int, Quorum],
    ) -> Flags:
        """Give the flows of large crowds their id all at once, and return which they were."""
        keys, watch = columns["crowd"], columns["watch"]
        taken = np.zeros(len(keys), bool)
        for key in sorted(self._crowds.keys() & keys.tolist()):
            if not (crowd := self._crowds[key]).large:
                continue
            theirs = (keys == key) & (columns["hour"] <= crowd.until + RETURNS)
            vague = ~columns["specific"]
            theirs &= vague | (not crowd.vague)
            if crowd.gathered:
                theirs &= columns["flagged"] | (watch != 0)
                for reason, quorum in quorums.items():
                    kinds[theirs & vague & (watch == reason)] = KIND_NAMES.index(quorum.kind)
            else:
                theirs &= columns["flagged"] & (watch == 0)
            ids[theirs], taken[theirs] = crowd.id, True
            crowd.until = int(columns["until"][theirs].max(initial=crowd.until))
            self._crowds[key] = crowd
        return taken

    def _likeness(self, columns: dict[str, NDArray[Any]]) -> Keys:
        """Equal for flows that are sure to be decided alike."""
        episodes, keys = columns["episode"], columns["crowd"]
        # An alert may become a crowd's between two of its flows, if another episode has that key.
        order = np.lexsort((episodes, keys))
        rivalry = (np.diff(keys[order]) == 0) & (np.diff(episodes[order]) != 0)
        crowds = {key: self._crowds[key] for key in self._crowds.keys() & keys.tolist()}
        settled = {0, *(key for key, crowd in crowds.items() if crowd.shared and not crowd.vague)}
        contested = _among(keys, set(keys[order][1:][rivalry].tolist()) - settled)
        # Once an alert is about various things, only a crowd cares what a flow of it is about.
        owns = ((id, self._routes.get(self._own(id))) for id in np.unique(episodes).tolist())
        routes = {id: route for id, route in owns if route}
        various = _among(episodes, {id for id, route in routes.items() if not route.subject})
        any_port = _among(episodes, {id for id, route in routes.items() if not route.port})
        cared = ~(various & columns["flagged"]) | contested | _among(keys, set(crowds))
        single = contested | (cared & (columns["watch"] != 0))
        likeness = mix(
            episodes,
            *(columns[name] for name in ("kind", "young", "tier", "hour", "until")),
            *(keys * cared, columns["subject"] * cared, columns["port"] * ~any_port),
            np.arange(1, len(keys) + 1) * single,
        )
        # Any new sort of flow may open its episode's alert, after which the others are asked again.
        new, sorts = np.zeros((2, len(keys)), np.int64)
        new[np.unique(likeness, return_index=True)[1]] = 1
        order = np.argsort(episodes, kind="stable")
        sorts[order] = np.cumsum(new[order])
        return mix(likeness, sorts)

    def _decide(self, cue: Cue, quorums: dict[int, Quorum], routed: Routed) -> tuple[int, int]:
        """A flow's alert, or 0, and its kind."""
        crowd = self._crowd(cue)
        if crowd and crowd.vague and cue.specific:
            cue = cue._replace(crowd=derived(cue.crowd))
            crowd = self._crowd(cue)
        own = self._own(cue.episode) if cue.flagged else 0
        route = self._routes.get(own)
        elsewhere = route and route.subject != cue.subject and not (crowd and crowd.shared)
        if cue.watch and cue.crowd and not elsewhere:
            quorum = quorums[cue.watch]
            kind = KIND_NAMES.index(quorum.kind)
            if not (crowd and crowd.gathered) and (hosts := self._gatherings.count(cue, quorum)):
                crowd = self._gathered(cue._replace(kind=kind, tier=0), crowd, routed)
                routed.gathered.append((crowd.id, hosts))
            if crowd and crowd.gathered:
                return self._enter(cue, crowd), cue.kind if cue.specific else kind
        if not cue.flagged:
            return 0, cue.kind
        if crowd and (crowd.shared or (not route and self._can_share(crowd, cue))):
            return self._enter(cue, crowd), cue.kind
        if not route and (summary := self._folded(cue, routed)):
            return summary, cue.kind
        self._follow(cue, own, route or Route(cue.subject, cue.port), crowd)
        if cue.kind == SCAN and not cue.crowd:
            self._find_outbreak(cue, own, routed)
        return own, cue.kind

    def _crowd(self, cue: Cue) -> Crowd | None:
        crowd = self._crowds.get(cue.crowd)
        return crowd if crowd and crowd.admits(cue) else None

    def _own(self, episode: int) -> int:
        """An episode whose id went to a crowd needs another for whatever else it does."""
        id = self.current(episode)
        while self.is_shared(id):
            id = self.current(derived(id))
        return id

    def _can_share(self, crowd: Crowd, cue: Cue) -> bool:
        return cue.host_key not in crowd.hosts and self._is_about(crowd, cue)

    def _is_about(self, crowd: Crowd, cue: Cue) -> bool:
        route = self._routes.get(crowd.id)
        return route is not None and route.subject == cue.subject

    def _enter(self, cue: Cue, crowd: Crowd) -> int:
        if cue.host_key not in crowd.hosts and len(crowd.hosts) < MANY:
            crowd.hosts.append(cue.host_key)
            self._routes[crowd.id] = Route(cue.subject, shared=True)
        crowd.until = max(crowd.until, cue.until)
        self._crowds[cue.crowd] = crowd
        return crowd.id

    def _gathered(self, cue: Cue, crowd: Crowd | None, routed: Routed) -> Crowd:
        if crowd is None or not (crowd.shared or self._is_about(crowd, cue)):
            crowd = Crowd(self._folded(cue, routed) or derived(cue.crowd, cue.hour), cue.until, [])
        crowd.gathered, crowd.vague = True, False
        self._routes[crowd.id] = Route(cue.subject, shared=True)
        return crowd

    def _folded(self, cue: Cue, routed: Routed) -> int:
        if (summary := self._storms.summary(cue)) and summary not in routed.storms:
            routed.storms.add(summary)
            self._routes[summary] = Route(shared=True)
        return summary

    def _follow(self, cue: Cue, own: int, route: Route, crowd: Crowd | None) -> None:
        """Note a flow of an episode's own alert, which others may join while it has one subject."""
        route.subject *= route.subject == cue.subject
        route.port *= route.port == cue.port
        self._routes[own] = route
        if not (route.subject and cue.crowd):
            return
        if crowd and crowd.id == own:
            crowd.until = max(crowd.until, cue.until)
            self._crowds[cue.crowd] = crowd
        elif not (crowd and self._can_share(crowd, cue)):
            vague = not (cue.specific or cue.young)
            self._crowds[cue.crowd] = Crowd(own, cue.until, [cue.host_key], cue.young, vague)

    def _find_outbreak(self, cue: Cue, own: int, routed: Routed) -> None:
        """A scan shows itself only after its alert has opened, so these alerts are merged."""
        if self._routes[own].port != cue.port:
            return
        scanning = {
            id: until
            for id, until in self._scanners.get(cue.port) or ()
            if cue.hour <= until and (route := self._routes.get(id)) and route.port == cue.port
        }
        scanning[own] = max(cue.hour + 1, scanning.get(own, 0))
        first, *others = scanning
        if others and (self._routes[first].outbreak or len(scanning) >= OUTBREAK):
            for id in others:
                self._routes[id] = Route(into=first)
                routed.merges.append((id, first))
            scanning = {first: max(scanning.values())}
            self._routes[first] = Route(port=cue.port, outbreak=True)
        self._scanners[cue.port] = list(scanning.items())


def _among(keys: Keys, some: set[int]) -> Flags:
    return np.isin(keys, np.fromiter(some, np.uint64))
