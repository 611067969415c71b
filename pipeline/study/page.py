"""The HTML report of an evaluation: the alerts of its run, under its figures."""

from pathlib import Path

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.local.report import RunReport
from pipeline.local.results import Results
from pipeline.study.evaluation import Evaluation
from pipeline.study.tables import tables
from pipeline.web.report import Table


class Page(Results):
    def __init__(self) -> None:
        self._page = RunReport()
        super().__init__(Alerter(AlertSettings()), self._page)

    def write(self, path: Path, found: Evaluation) -> None:
        self.close()
        parts = list(tables(found))
        notes = [part for part in parts if isinstance(part, str)]
        figures = [part for part in parts if isinstance(part, Table)]
        self._page.write(path, "rarepath evaluation", notes, figures)
