"""From findings to alerts: the part of it that needs the model."""

from functools import partial

import numpy as np
import polars as pl

from pipeline.alerts.correlation.routing import Thresholds
from pipeline.alerts.ecs import Alert
from pipeline.alerts.grouper import BatchContext, Grouper
from pipeline.alerts.state import ModelInfo
from pipeline.detector.embedded import Scored
from pipeline.detector.explain import explain
from pipeline.detector.model.version import Model

RECENT = 1000  # records; their median is the event time, so a few wrong times close no alert


class Alerter(Grouper):
    """A grouper that has the model explain its alerts. Every `now` is the wall clock."""

    def push(
        self, model: Model, findings: pl.DataFrame, now: float, backlog: bool = False
    ) -> list[Alert]:
        """Take the findings that `model` ranked, and return the revisions that are now due."""
        return self.add(findings, _context(model), now, backlog)

    def follow(self, scored: Scored, now: float) -> list[Alert]:
        """Push and tick, for an embedded run, which sees every record."""
        clocks = scored.records["clock"].to_numpy()[-RECENT:]
        event_clock = float(np.median(clocks)) if len(clocks) else None
        return self.push(scored.model, scored.findings, now) + self.tick(now, event_clock)


def _context(model: Model) -> BatchContext:
    settings, threshold = model.settings, float(model.threshold)
    # Training has spent the budget on the other scores, and on rows that have no time.
    ranked = settings.score == "default" and model.record_kind.has_hosts
    ignored = model.ignored if ranked else frozenset(("crowd", "intrusion"))
    return BatchContext(
        ModelInfo(model.version, model.sensor, bool(model.young), threshold),
        Thresholds(threshold, threshold, settings.budget if ranked else None, ignored),
        model.relations.table,
        partial(explain, model),
    )
