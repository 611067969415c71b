"""From flagged records to alerts: the part of it that needs the model."""

from functools import partial
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.correlation.gatherings import quorums
from pipeline.alerts.ecs import Alert
from pipeline.alerts.grouper import Context, Grouper
from pipeline.alerts.kinds import KIND_NAMES, record_kinds
from pipeline.alerts.run import ModelInfo
from pipeline.alerts.summaries import record_columns
from pipeline.detector.embedded import Scored
from pipeline.detector.evidence import EVIDENCE
from pipeline.detector.explain import explain
from pipeline.detector.model.version import Model
from pipeline.records.kinds import kind_of
from pipeline.signals.fan_out import FanOut
from pipeline.signals.hop import PATH_SEARCH

# Under a score other than the default, all alerts have one kind. For path scores it is "order".
SCORE_KINDS = {"distance": "novel", "dwell": "streak", "duration": "streak"}
RECENT = 1000  # records; their median is the event time, so a few wrong times close no alert


def alert_columns(sensor: str) -> list[str]:
    """The columns that `Alerter.push` reads."""
    kind = kind_of(sensor)
    flows = ("turned", "half_seen", "settled", "hop") if kind.has_hosts else ()
    stamped = ("window", "cause", "episode", "episode_end", "flagged", "watched")
    evidence = (f"evidence_{name}" for name in EVIDENCE)
    return [*dict.fromkeys((*record_columns(kind), *kind.amounts, *flows, *stamped, *evidence))]


class Alerter(Grouper):
    """A grouper that has the model explain its alerts. Every `now` is the wall clock."""

    def push(
        self, model: Model, records: pl.DataFrame, now: float, backlog: bool = False
    ) -> list[Alert]:
        """Take records that `model` scored, in any order, and return the revisions now due.

        It reads those that are `flagged` or `watched`. Without the watched ones it misses what
        only several hosts show together.
        """
        has_hosts = model.record_kind.has_hosts
        notable = records["flagged"].to_numpy() | (records["watched"].to_numpy() & has_hosts)
        if not notable.any():
            return []
        records = pl.DataFrame([records[name] for name in alert_columns(model.sensor)])
        records = records if notable.all() else records[np.flatnonzero(notable)]
        return self.add(records, _kinds(model, records), _context(model), now, backlog)

    def follow(self, scored: Scored, now: float) -> list[Alert]:
        """Push and tick, for an embedded run, which sees every record."""
        event_clock = float(np.median(scored.records["clock"].tail(RECENT).to_numpy()))
        return self.push(scored.model, scored.records, now) + self.tick(now, event_clock)


def _kinds(model: Model, records: pl.DataFrame) -> NDArray[np.uint8]:
    if (score := model.settings.score) == "default":
        return record_kinds(records)
    return np.full(len(records), KIND_NAMES.index(SCORE_KINDS.get(score, "order")), np.uint8)


def _context(model: Model) -> Context:
    fan_out = cast(FanOut, model.baseline.signals[FanOut.name])
    return Context(
        ModelInfo(model.version, model.sensor, bool(model.young), float(model.threshold)),
        partial(explain, model),
        quorums(model.relations.active_hosts, fan_out.inbound_ceiling),
        None if PATH_SEARCH in model.settings.ignore else model.relations.table,
    )
