"""From flagged records to alerts: the part of it that needs the model."""

import numpy as np
import polars as pl

from pipeline.alerts.ecs import Alert
from pipeline.alerts.grouper import Grouper
from pipeline.alerts.kinds import KIND_NAMES, record_kinds
from pipeline.alerts.run import ModelInfo
from pipeline.alerts.summaries import Places, summarise
from pipeline.detector.embedded import Scored
from pipeline.detector.evidence import EVIDENCE
from pipeline.detector.explain import explain
from pipeline.detector.model.version import Model
from pipeline.records.kinds import kind_of
from pipeline.signals.registry import QUOTED

# Under a score other than the default, all alerts have one kind. For path scores it is "order".
SCORE_KINDS = {"distance": "novel", "dwell": "streak", "duration": "streak"}
RECENT = 1000  # records; their median is the event time, so a few wrong times close no alert


def alert_columns(sensor: str) -> list[str]:
    """The columns that `Alerter.push` reads."""
    kind = kind_of(sensor)
    own = (
        *kind.sample,
        *kind.amounts,
        *(("peer", "turned", *QUOTED) if kind.has_hosts else ()),
    )
    stamped = ("entity", "number", "clock", "window", "cause", "episode", "episode_end", "score")
    return [*dict.fromkeys(own), *stamped, *(f"evidence_{name}" for name in EVIDENCE)]


class Alerter(Grouper):
    """A grouper that has the model explain its alerts. Every `now` is the wall clock."""

    def push(
        self, model: Model, flagged: pl.DataFrame, now: float, backlog: bool = False
    ) -> list[Alert]:
        """Take records that `model` flagged, in any order, and return the revisions now due."""
        return self._take(model, flagged, np.arange(len(flagged)), now, backlog)

    def follow(self, scored: Scored, now: float) -> list[Alert]:
        """Push and tick, for an embedded run, which sees every record."""
        records = scored.records
        flagged = np.flatnonzero(records["flagged"].to_numpy())
        event_clock = float(np.median(records["clock"].tail(RECENT).to_numpy()))
        return self._take(scored.model, records, flagged, now, False) + self.tick(now, event_clock)

    def _take(
        self, model: Model, records: pl.DataFrame, flagged: Places, now: float, backlog: bool
    ) -> list[Alert]:
        if not len(flagged):
            return []
        if (score := model.settings.score) == "default":
            kinds = record_kinds(records)
        else:
            kinds = np.full(
                len(records), KIND_NAMES.index(SCORE_KINDS.get(score, "order")), np.uint8
            )
        info = ModelInfo(model.version, model.sensor, bool(model.young), float(model.threshold))
        parts = summarise(records, kinds, flagged)
        return self.add(parts, info, lambda rows: explain(model, records[rows]), now, backlog)
