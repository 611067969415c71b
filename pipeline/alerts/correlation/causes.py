"""Which alert a finding belongs to, and whether the budget has room for a new one.

A finding has three keys. `finding` is its own. `subject` is its peer, service or port, which other
hosts' findings may share. `sibling` is shared with its host's other findings of the same cause. It
joins the alert that any of these keys leads to.
"""

import math
from typing import NamedTuple

from pipeline.alerts.correlation.bounded_map import BoundedMap, TabledMap, stable_key
from pipeline.durations import DAY, HOUR
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Record
from pipeline.kinds.kind import has_unknown_peer
from pipeline.ranking import budget
from pipeline.ranking.weights import FLAGRANT

RETURNS_WITHIN = 4 * DAY  # A behaviour that returns after a long weekend keeps its alert's id.
RECURS_WITHIN = 26 * HOUR  # An odd connection or an outage keeps its alert's id only overnight.
THEFT_STAGES = ("collection", "exfiltration")
MAX_CAUSES = 4096


class Route(NamedTuple):
    alert: int
    clock: float  # when a finding last took this route


class Causes:
    def __init__(self, max_alerts: int) -> None:
        self.routes, self.merged = BoundedMap(Route, 8 * max_alerts), BoundedMap(int, max_alerts)
        self.ranked = TabledMap(budget.Cause, MAX_CAUSES, _numbers, 3)
        self.began = BoundedMap(float, 1)  # the event time at which watching began

    def own(self, finding: Record) -> int:
        """The alert that the finding is part of, or 0."""
        kind = KINDS[finding["kind"]]
        oddness = kind.quiet if _has_no_peer(finding) else RECURS_WITHIN
        within = RETURNS_WITHIN if kind.detail else oddness
        return self._route(finding["finding"], finding["clock"], within)

    def shared(self, finding: Record, in_crowd: bool = False) -> int:
        """The alert of its subject or of its siblings, or 0."""
        routes = (self._route(key, finding["clock"], s) for key, s in _shared(finding, in_crowd))
        return next(filter(None, routes), 0)

    def enter(self, finding: Record, alert: int, in_crowd: bool = False) -> None:
        """Lead the finding's keys to this alert, apart from shared keys that lead to another."""
        clock = finding["clock"]
        if in_crowd and self._route(finding["sibling"], clock, math.inf) == alert:
            self.routes.discard(finding["sibling"])
        self.routes[finding["finding"]] = Route(alert, clock)
        for key, within in _shared(finding, in_crowd):
            if self._route(key, clock, within) in (0, alert):
                self.routes[key] = Route(alert, clock)

    def current(self, alert: int) -> int:
        """Follow merges to the alert that has absorbed this one, or return it if none has."""
        while heir := self.merged.get(alert):
            alert = heir
        return alert

    def note(self, cause: int, finding: Record, score: float) -> None:
        """Count a cause that has reached a score of 1."""
        known = self.ranked.get(cause)
        if known is None or abs(finding["clock"] - known.began) > RETURNS_WITHIN * 2:
            self.ranked[cause] = budget.Cause(finding["host"], finding["clock"], score)
        elif known.score < min(score, FLAGRANT):
            self.ranked[cause] = known._replace(score=score)

    def threshold(self, cause: int, clock: float, alerts_a_day: float) -> float:
        if (began := self.began.get(0)) is None or clock < began:
            began = self.began[0] = clock
        others = self.ranked.table(without=cause)
        return budget.threshold(others, clock, alerts_a_day, (clock - began) / DAY)

    def _route(self, key: int, clock: float, within: float) -> int:
        route = self.routes.get(key)
        return self.current(route.alert) if route and abs(clock - route.clock) <= within else 0


def _numbers(cause: budget.Cause) -> tuple[float, float, float]:
    return stable_key(cause.host, cause.began // DAY), cause.began, cause.score


def _shared(finding: Record, in_crowd: bool) -> list[tuple[int, float]]:
    """The keys that a finding may share with others, each with the seconds for which it holds.

    A rollout must hide no attack. So what a host does as one of a crowd has nothing to do with what
    else it does, and a theft has nothing to do with the other uses of a known peer. What a whole
    crowd moves inside is the rollout itself.
    """
    kind, subject = KINDS[finding["kind"]], finding["subject"]
    is_rollout = in_crowd and finding["direction"] == "internal"
    if kind.stage in THEFT_STAGES and not has_unknown_peer(finding) and not is_rollout:
        subject = stable_key(kind.name, subject)
    of_subject, of_sibling = (subject, kind.together), (finding["sibling"], kind.quiet)
    if in_crowd:
        return [of_subject]
    return [of_sibling] if _has_no_peer(finding) else [of_subject, of_sibling]


def _has_no_peer(finding: Record) -> bool:
    """Findings on KDD rows or by one of the papers' scores cover all that their entity does."""
    return bool("host" not in finding or finding["finding"] == finding["subject"])


def new_alert(finding: Record) -> int:
    return stable_key(finding["finding"], finding["clock"])
