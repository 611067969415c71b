"""The HTML report of an evaluation: the alerts of its run, under its figures."""

import time
from pathlib import Path

from pipeline.alerts.report import Table
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter, RunReport
from pipeline.detector.embedded import Scored
from pipeline.study.evaluation import Evaluation
from pipeline.study.tables import tables


class Page:
    def __init__(self) -> None:
        self._alerter, self._report = Alerter(AlertSettings()), RunReport()

    def follow(self, scored: Scored) -> None:
        self._report.add(scored)
        self._report.add_alerts(self._alerter.follow(scored, time.time()))

    def write(self, path: Path, found: Evaluation) -> None:
        self._report.add_alerts(self._alerter.flush(time.time()))
        parts = list(tables(found))
        notes = [part for part in parts if isinstance(part, str)]
        figures = [part for part in parts if isinstance(part, Table)]
        self._report.write(path, "rarepath evaluation", notes, figures)
