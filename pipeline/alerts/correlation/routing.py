"""From findings to alerts: each report of a finding is decided in turn.

A report is a row that is marked `due`. The `update` stage marks the same rows wherever batches are
cut, so only reports decide anything. The rows between two reports go where the last report went.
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


class Thresholds(NamedTuple):
    """The scores that a finding must reach, and what else decides whether it gets an alert."""

    to_open: float = 1.0  # The least score that opens an alert. The budget may demand more.
    to_stay: float = 1.0  # The least score that keeps a finding in the alert that it has.
    budget: float | None = None  # Alerts a day. With None, storms are not summarised either.
    ignored: frozenset[str] = frozenset()  # the names of terms and kinds


@dataclass
class Routed:
    """What the router has decided for one batch. Alerts are given by their ids."""

    alerts: Keys  # each row's alert, or 0 for none
    budget_thresholds: dict[int, float] = field(default_factory=dict)  # that each new alert passed
    storms: set[int] = field(default_factory=set)  # the alerts that summarise a storm
    crowd_nats: dict[int, float] = field(default_factory=dict)  # by alert
    # Findings that entered an alert with a row of this batch.
    entered: list[tuple[int, Record]] = field(default_factory=list)
    # Findings of earlier batches that entered an alert now, because their crowd has got one.
    gathered: list[tuple[int, Record]] = field(default_factory=list)
    # Findings that go on, though their score is no longer high enough for their alert.
    fading: list[tuple[int, Record]] = field(default_factory=list)
    hops: list[tuple[int, Record]] = field(default_factory=list)  # lateral findings, for `Chains`
    stories: dict[int, Story] = field(default_factory=dict)  # by the id of the intrusion


class Router:
    def __init__(self, max_alerts: int, storm_rate: int) -> None:
        self.causes, self._crowds = Causes(max_alerts), Crowds()
        self._intrusions, self._storms = Intrusions(), Storms(storm_rate)
        self._latest = BoundedMap(int, 8 * max_alerts)  # by finding: where its last report went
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

    def route(self, rows: pl.DataFrame, thresholds: Thresholds) -> Routed:
        routed = Routed(np.zeros(len(rows), np.uint64))
        keys, due = rows["finding"].to_numpy(), rows["due"].to_numpy()
        weak = (rows["score"].to_numpy() < min(WEAK, thresholds.to_stay)) | rows[
            "allowed"
        ].to_numpy()
        distinct, firsts, of_finding = np.unique(keys, return_index=True, return_inverse=True)
        before = np.array([self._latest.get(key) or 0 for key in distinct.tolist()], np.uint64)
        routed.alerts[firsts] = before
        # A row that is very weak or allowed matters only if it shows that an alert is fading.
        known = np.array([key in self.causes.routes for key in distinct.tolist()], bool)
        known[of_finding[~weak]] = True
        reports = np.flatnonzero(due & known[of_finding])
        for row, finding in zip(reports.tolist(), records_at(rows, reports), strict=True):
            alert = routed.alerts[row] = self._decide(finding, thresholds, routed)
            if alert != (self._latest.get(finding["finding"]) or 0):
                self._latest[finding["finding"]] = alert

        # Give each row the alert of the latest report of its finding.
        order = np.argsort(of_finding, kind="stable")
        decided = due.copy()
        decided[firsts] = True
        last_decided = np.maximum.accumulate(np.arange(len(rows)) * decided[order])
        routed.alerts[order] = routed.alerts[order[last_decided]]
        routed.alerts[weak] = 0
        return routed

    def _decide(self, finding: Record, thresholds: Thresholds, routed: Routed) -> int:
        own = self.causes.own(finding)
        if finding["allowed"] or finding["score"] < min(WEAK, thresholds.to_stay):
            if own:
                routed.fading.append((own, finding))
            return 0
        crowd = Crowd() if "crowd" in thresholds.ignored else self._crowds.count(finding, bool(own))
        score = finding["score"] + crowd.nats / NATS
        alert, in_crowd = 0, crowd.hosts >= SEVERAL_HOSTS
        if own and score < thresholds.to_stay:
            routed.fading.append((own, finding))
        elif own or score >= thresholds.to_open:
            known = own or self.causes.shared(finding, in_crowd)
            alert = self._open_or_join(finding, score, known, thresholds, routed)
        if alert and alert not in routed.storms:
            self.causes.enter(finding, alert, in_crowd)
            if not own:
                routed.entered.append((alert, finding))
            routed.crowd_nats[alert] = max(crowd.nats, routed.crowd_nats.get(alert, 0))
            for waiting in self._crowds.release(crowd):
                if not self.causes.own(waiting):
                    self.causes.enter(waiting, alert, in_crowd)
                    routed.gathered.append((alert, waiting))
        # What many hosts begin to do inside at once is a rollout, and no step of an intrusion.
        if "host" in finding and (crowd.hosts < MANY_HOSTS or is_outward(finding)):
            self._add_step(finding, own or alert, thresholds, routed)
        return alert

    def _open_or_join(
        self, finding: Record, score: float, alert: int, thresholds: Thresholds, routed: Routed
    ) -> int:
        """Return the `alert` of the finding's cause, or else a new one if the budget has room."""
        if thresholds.budget is None:
            return alert or new_alert(finding)
        if alert:
            if known := self.causes.ranked.get(alert):
                self.causes.note(alert, finding | {"clock": known.began}, score)
            return alert
        # Until it has an alert, a cause is known by its subject.
        cause, clock = stable_key(finding["subject"]), finding["clock"]
        threshold = self.causes.threshold(cause, clock, thresholds.budget)
        if score < threshold and finding["kind"] != "indicator":
            self.causes.note(cause, finding, score)
            return 0
        if summary := self._storms.summary(finding["kind"], clock, score):
            routed.storms.add(summary)
            return summary
        alert = new_alert(finding)
        self.causes.ranked.discard(cause)
        self.causes.note(alert, finding, score)
        routed.budget_thresholds[alert] = threshold
        return alert

    def _add_step(
        self, finding: Record, alert: int, thresholds: Thresholds, routed: Routed
    ) -> None:
        if finding["kind"] == "lateral" and "path_search" not in thresholds.ignored:
            routed.hops.append((alert, finding))
        if thresholds.ignored.isdisjoint(("intrusion", "stages")) and (
            story := self._intrusions.add(finding, alert)
        ):
            earlier = routed.stories.get(story.ids[0])
            ids = list(dict.fromkeys(story.ids + (earlier.ids if earlier else [])))
            routed.stories[ids[0]] = story._replace(ids=ids)
