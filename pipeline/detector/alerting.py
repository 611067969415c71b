"""From flagged records to alerts: the part of it that needs the model."""

from functools import partial

import polars as pl

from pipeline.alerts.activity import FLOW_SAMPLE, KDD_SAMPLE
from pipeline.alerts.ecs import Alert
from pipeline.alerts.grouper import Grouper
from pipeline.alerts.kinds import KIND, RECORD_KIND
from pipeline.alerts.run import Judge
from pipeline.detector.evidence import EVIDENCE
from pipeline.detector.explain import explain
from pipeline.detector.model import Model
from pipeline.records.schema import KDD, KDD_FEATURES

# A score of one signal knows one kind of activity. The others are scores of the path.
SCORE_KINDS = {"distance": "novel", "dwell": "streak", "duration": "streak"}


def alert_columns(sensor: str) -> list[str]:
    """The columns that `Alerter.push` reads."""
    own = (*KDD_SAMPLE, *KDD_FEATURES) if sensor == KDD else (*FLOW_SAMPLE, "peer")
    stamped = ("entity", "number", "clock", "window", "cause", "episode", "episode_end", "score")
    return [*dict.fromkeys(own), *stamped, *(f"evidence_{name}" for name in EVIDENCE)]


class Alerter(Grouper):
    """A grouper that has the model explain its alerts. Every `now` is the wall clock."""

    def push(
        self, model: Model, flagged: pl.DataFrame, now: float, backlog: bool = False
    ) -> list[Alert]:
        """Take records that `model` flagged, in any order, and return the revisions now due."""
        if flagged.is_empty():
            return []
        score = model.settings.score
        kind = RECORD_KIND if score == "default" else pl.lit(SCORE_KINDS.get(score, "order"), KIND)
        judge = Judge(model.version, model.sensor, bool(model.young), float(model.threshold))
        return self.add(flagged, kind, judge, partial(explain, model), now, backlog)
