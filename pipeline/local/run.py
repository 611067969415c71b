"""A detector's run over files, with its outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pipeline.alerts import report
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.terminal import json_line
from pipeline.detector import model_file
from pipeline.detector.alerting import Alerter, RunReport
from pipeline.detector.embedded import Detector, Scored
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.local.results import Outlet, Results
from pipeline.local.score_file import ScoreFile
from pipeline.local.watching import WatchedAllowList
from pipeline.outputs import begins_with, check_output

NAMED = 3  # files, in a report


@dataclass(frozen=True)
class RunFiles:
    logs: Sequence[Path]
    model: Path | None = None
    scores: Path | None = None
    alerts: Path | None = None
    report: Path | None = None
    save: Path | None = None

    def check(self, allow_list: Path | None) -> None:
        def identity(path: Path) -> object:
            return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

        taken = {identity(path) for path in (*self.logs, self.model, allow_list, self.save) if path}
        for name in ("scores", "alerts", "report"):
            if path := getattr(self, name):
                if identity(path) in taken:
                    raise RarepathError(f"--{name} would overwrite {path}, which this run uses")
                taken.add(identity(path))
        if self.scores:
            check_output(self.scores, "file of scores", begins_with(b"row,score,"))
        if self.alerts:
            check_output(self.alerts, "file of alerts", _holds_alerts)
        if self.report:
            report.check_replaceable(self.report)
        if self.save:
            model_file.check_replaceable(self.save)

    def describe_logs(self) -> str:
        names = ["standard input" if str(log) == "-" else log.name for log in self.logs]
        more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
        return f"{', '.join(names[:NAMED])}{more}"


class Run:
    def __init__(
        self, files: RunFiles, settings: DetectorSettings, alerts: AlertSettings, frozen: bool
    ) -> None:
        self.allow = WatchedAllowList(alerts.allow_list) if alerts.allow_list else None
        loaded = model_file.load_checkpoint(files.model) if files.model else None
        start = loaded.adjusted(settings) if loaded else settings
        self.detector = Detector(start, frozen=frozen, allow=self.allow)
        self._files, self._alerter = files, Alerter(alerts)
        self._page = RunReport() if files.report else None
        # What was set for this run alone is not saved.
        self._kept = loaded.model.settings if loaded else settings
        if loaded and loaded.position:
            self._alerter.apply(loaded.position.alerts)
        files.check(alerts.allow_list)

    def score(
        self, batches: Iterator[pl.DataFrame], outlet: Outlet, watch: Callable[[Scored], None]
    ) -> int:
        """Return the number of new alerts."""
        outlets, scores = [outlet], self._files.scores
        with ExitStack() as stack:
            if path := self._files.alerts:
                copy = stack.enter_context(path.open("a", encoding="utf-8", buffering=1))
                outlets.insert(0, lambda alerts: copy.writelines(map(json_line, alerts)))
            score_file = ScoreFile(stack.enter_context(scores.open("wb"))) if scores else None
            results = stack.enter_context(Results(self._alerter, self._page, *outlets).ticking())
            for scored in (part for batch in batches for part in self.detector.process(batch)):
                watch(scored)
                if score_file:
                    score_file.write(scored.records)
                results.follow(scored)
            if score_file:
                score_file.skip_to(self.detector.counts["warming"])
        return results.opened

    def finish(self) -> None:
        if self._page and self._files.report:
            self._page.write(self._files.report, "rarepath report", [self._files.describe_logs()])
        if self._files.save:
            checkpoint = self.detector.checkpoint.kept(self._kept, self._alerter.dump())
            model_file.save_checkpoint(checkpoint, self._files.save)


def _holds_alerts(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"rarepath":{"alert_id"' in file.readline(1 << 16)
