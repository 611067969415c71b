"""From findings to alerts: each report of a finding is decided in turn.

Only reports decide anything, and `update` chooses them whatever the cuts between batches. The rows
between two reports of a finding go where the last report went.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pipeline.alerts.correlation.bounded_map import BoundedMap, stable_key
from pipeline.alerts.correlation.causes import Causes, new_alert
from pipeline.alerts.correlation.crowds import Crowd, Crowds
from pipeline.alerts.correlation.intrusions import Intrusions, Story
from pipeline.alerts.correlation.storms import Storms
from pipeline.alerts.members import MANY_HOSTS
from pipeline.alerts.summaries import records_at
from pipeline.keys import Keys
from pipeline.kinds.activity import Record, is_outward
from pipeline.ranking.weights import NATS, WEAK
from pipeline.relations.index import SEVERAL_HOSTS


class Bar(NamedTuple):
    """What a finding must reach."""

    to_open: float = 1.0  # an alert, at the least
    to_stay: float = 1.0  # in the alert that it has
    budget: float | None = None  # alerts a day. Without one, there are no storms either.
    ignored: frozenset[str] = frozenset()  # terms and kinds


@dataclass
class Routed:
    alerts: Keys  # of each row, or 0 for none
    thresholds: dict[int, float] = field(default_factory=dict)  # that new alerts had to pass
    storms: set[int] = field(default_factory=set)  # the alerts that are summaries
    crowd_nats: dict[int, float] = field(default_factory=dict)  # by alert
    # Findings with their alerts: those that entered it with a row of this batch, those that
    # entered without one, and those that go on though they no longer reach the bar.
    entered: list[tuple[int, Record]] = field(default_factory=list)
    gathered: list[tuple[int, Record]] = field(default_factory=list)
    fading: list[tuple[int, Record]] = field(default_factory=list)
    hops: list[tuple[int, Record]] = field(default_factory=list)
    stories: dict[int, Story] = field(default_factory=dict)  # by intrusion


class Router:
    def __init__(self, most_alerts: int, storm_rate: int) -> None:
        self.causes, self._crowds = Causes(most_alerts), Crowds()
        self._intrusions, self._storms = Intrusions(), Storms(storm_rate)
        self._latest = BoundedMap(int, 8 * most_alerts)  # by finding: where its last report went
        self.memories: dict[str, BoundedMap[Any]] = {
            "keys": self.causes.routes,
            "merged": self.causes.merged,
            "causes": self.causes.ranked,
            "began": self.causes.began,
            "latest": self._latest,
            "joiners": self._crowds.memory,
            "hosts": self._intrusions.memory,
            "hours": self._storms.memory,
        }

    def route(self, rows: pl.DataFrame, bar: Bar) -> Routed:
        routed = Routed(np.zeros(len(rows), np.uint64))
        keys, due = rows["finding"].to_numpy(), rows["due"].to_numpy()
        weak = (rows["score"].to_numpy() < min(WEAK, bar.to_stay)) | rows["allowed"].to_numpy()
        distinct, firsts, of_finding = np.unique(keys, return_index=True, return_inverse=True)
        before = np.array([self._latest.get(key) or 0 for key in distinct.tolist()], np.uint64)
        routed.alerts[firsts] = before
        # A row that is very weak or allowed matters only if it shows that an alert is fading.
        known = np.array([key in self.causes.routes for key in distinct.tolist()], bool)
        known[of_finding[~weak]] = True
        reports = np.flatnonzero(due & known[of_finding])
        for row, finding in zip(reports.tolist(), records_at(rows, reports), strict=True):
            alert = routed.alerts[row] = self._decide(finding, bar, routed)
            if alert != (self._latest.get(finding["finding"]) or 0):
                self._latest[finding["finding"]] = alert

        order = np.argsort(of_finding, kind="stable")
        decided = due.copy()
        decided[firsts] = True
        last_decided = np.maximum.accumulate(np.arange(len(rows)) * decided[order])
        routed.alerts[order] = routed.alerts[order[last_decided]]
        routed.alerts[weak] = 0
        return routed

    def _decide(self, finding: Record, bar: Bar, routed: Routed) -> int:
        own = self.causes.own(finding)
        if finding["allowed"] or finding["score"] < min(WEAK, bar.to_stay):
            routed.fading += [(own, finding)] * bool(own)
            return 0
        crowd = Crowd() if "crowd" in bar.ignored else self._crowds.count(finding, bool(own))
        score = finding["score"] + crowd.nats / NATS
        alert, in_crowd = 0, crowd.hosts >= SEVERAL_HOSTS
        if own and score < bar.to_stay:
            routed.fading.append((own, finding))
        elif own or score >= bar.to_open:
            known = own or self.causes.shared(finding, in_crowd)
            alert = self._alert(finding, score, known, bar, routed)
        if alert and alert not in routed.storms:
            self.causes.enter(finding, alert, in_crowd)
            routed.entered += [(alert, finding)] * (not own)
            routed.crowd_nats[alert] = max(crowd.nats, routed.crowd_nats.get(alert, 0))
            for waiting in self._crowds.release(crowd):
                if not self.causes.own(waiting):
                    self.causes.enter(waiting, alert, in_crowd)
                    routed.gathered.append((alert, waiting))
        # What many hosts take up inside at once is no step of one host's story.
        if "host" in finding and (crowd.hosts < MANY_HOSTS or is_outward(finding)):
            self._tell(finding, own or alert, bar, routed)
        return alert

    def _alert(self, finding: Record, score: float, alert: int, bar: Bar, routed: Routed) -> int:
        """For a finding that has reached the bar: the `alert` of its cause if that has one, or else
        a new one if the budget has room."""
        if bar.budget is None:
            return alert or new_alert(finding)
        if alert:
            if known := self.causes.ranked.get(alert):
                self.causes.note(alert, finding | {"clock": known.began}, score)
            return alert
        # Until it has an alert, a cause is known by its subject.
        cause, clock = stable_key(finding["subject"]), finding["clock"]
        threshold = self.causes.threshold(cause, clock, bar.budget)
        if score < threshold and finding["kind"] != "indicator":
            self.causes.note(cause, finding, score)
            return 0
        if summary := self._storms.summary(finding["kind"], clock, score):
            routed.storms.add(summary)
            return summary
        alert = new_alert(finding)
        self.causes.ranked.discard(cause)
        self.causes.note(alert, finding, score)
        routed.thresholds[alert] = threshold
        return alert

    def _tell(self, finding: Record, alert: int, bar: Bar, routed: Routed) -> None:
        if finding["kind"] == "lateral" and "path_search" not in bar.ignored:
            routed.hops.append((alert, finding))
        if bar.ignored.isdisjoint(("intrusion", "stages")) and (
            story := self._intrusions.add(finding, alert)
        ):
            earlier = routed.stories.get(story.ids[0])
            ids = list(dict.fromkeys(story.ids + (earlier.ids if earlier else [])))
            routed.stories[ids[0]] = story._replace(ids=ids)
