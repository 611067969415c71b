"""A detector's run over files, with its outputs. However it ends, what it learned is saved."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import polars as pl

from pipeline.ahead import ahead
from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import Revision
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.terminal import json_line
from pipeline.alerts.triage.latest import LatestRevisions
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector, Prepared, Scored
from pipeline.detector.model_file import load_checkpoint, locked, save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.history.recorder import Recorder
from pipeline.identity.names import Names
from pipeline.local.allowing import WatchedAllowList, say
from pipeline.local.recording import Recording
from pipeline.local.results import Outlet, Results
from pipeline.local.run_files import RunFiles
from pipeline.local.score_file import ScoreFile
from pipeline.local.stopping import Stop
from pipeline.local.summary import RunSummary
from pipeline.outputs import LineFile, writing
from pipeline.ranking.batch import Indicators
from pipeline.records.bookmarks import Bookmarks, SavedBookmarks
from pipeline.records.files import is_live

if TYPE_CHECKING:
    from pipeline.local.report import RunReport

KEPT_ALERTS = 1000  # The model file keeps this many alerts, for `rarepath host`.


class FileRun:
    @classmethod
    @contextmanager
    def opened(
        cls,
        files: RunFiles,
        settings: DetectorSettings,
        alerts: AlertSettings,
        *,
        frozen: bool,
        indicators: Indicators | None = None,
    ) -> Iterator[Self]:
        files.check(alerts.allow_list)
        with ExitStack() as stack:
            if files.save:
                waiting = partial(say, f"waiting for another run that saves to {files.save}")
                stack.enter_context(locked(files.save, waiting))
                files.check_first_save()
            recorder = stack.enter_context(files.recording())
            yield cls(files, settings, alerts, frozen, recorder, indicators)

    def __init__(
        self,
        files: RunFiles,
        settings: DetectorSettings,
        alerts: AlertSettings,
        frozen: bool,
        recorder: Recorder | None,
        indicators: Indicators | None,
    ) -> None:
        self._allow = WatchedAllowList(alerts.allow_list) if alerts.allow_list else None
        loaded = load_checkpoint(files.model) if files.model else None
        start = loaded.adjusted(settings) if loaded else settings
        confirmed = self._allow.confirmed if self._allow else None
        self.detector = Detector(
            start,
            frozen=frozen,
            metrics=bool(files.scores),
            allow=self._allow,
            confirmed=confirmed,
            indicators=indicators,
        )
        self.stop, self.saves_to = Stop(), files.save
        self.before_saving: list[Callable[[], None]] = []  # if one fails, the model is not saved
        self._recorder = recorder
        self._files, self._alerter = files, Alerter(alerts)
        self._page = _page(alerts) if files.report else None
        # What was set for this run alone is not saved.
        self._saved_settings = loaded.model.settings if loaded else settings
        self._recording = Recording(recorder, indicators, self._saved_settings.home_net)
        self._new_alerts = 0
        self._unsent: list[Alert] = []
        position = loaded.position if loaded else None
        self._sent = LatestRevisions.load(position.sent if position else b"")
        if position:
            self._alerter.apply(position.alerts)
            if files.save:
                self._unsent = [json.loads(line) for line in position.unsent.splitlines()]
        # Only a run that saves goes on from the last one. Any other may look at a log again.
        read = position.read if position else SavedBookmarks()
        self.bookmarks = Bookmarks(read) if files.save else None
        self.logs = self.bookmarks.with_rotated(files.logs) if self.bookmarks else files.logs
        self.names = Names.loaded(loaded.names if loaded else b"", self._saved_settings.home_net)
        self.summary = RunSummary(self.detector, self.bookmarks, self.stop)

    def score(
        self, batches: Iterator[pl.DataFrame], printer: Outlet, watch: Callable[[Scored], None]
    ) -> None:
        """Score until the input ends, a signal comes or an output fails. Then save and report."""
        with self.stop.on_signals():
            self._score(batches, partial(_print, printer), watch)
            with self.stop.on_failure():
                # Unless the history has the records, the model must not note them as read. If
                # only the history gets them, it leaves them out when the next run brings them.
                if self._recorder:
                    self._recorder.flush()
                self._save()
            report = self._files.report
            # A run that is repeated must not replace its report with an empty one.
            if self._page and report and not (self.summary.nothing_new and report.is_file()):
                with self.stop.on_failure():
                    notes = [f"from {self._files.describe_logs()}", *self.summary.warnings()]
                    self._page.history = self._recorder.folder.path if self._recorder else None
                    self._page.write(report, "rarepath", notes)

    def summary_lines(self) -> list[str]:
        allowed = [self._allow.summary()] if self._allow else []
        alerts = self.summary.alerts(self._new_alerts)
        history = self._recording.summary()
        return [*self.summary.counts(), alerts, *allowed, *history, *self.summary.warnings()]

    def _score(
        self, batches: Iterator[pl.DataFrame], printer: Outlet, watch: Callable[[Scored], None]
    ) -> None:
        files, stop, outlets = self._files, self.stop, [printer]
        with ExitStack() as stack:
            if files.alerts:
                copy = stack.enter_context(closing(LineFile(files.alerts, append=True)))
                outlets.insert(0, lambda alerts: copy.write("".join(map(json_line, alerts))))
            if files.save:
                outlets.append(self._remember)
            if recorder := self._recorder:
                outlets.append(lambda alerts: recorder.add_alerts(map(Revision.of, alerts)))
                stack.enter_context(recorder.flushing())
            scores = ScoreFile(files.scores, files.score_details) if files.scores else None
            results = Results(self._alerter, self._page, *outlets, failures=stop.failures)
            stack.enter_context(results.ticking())
            results.resend(self._unsent)
            prepared: Iterator[Prepared] = map(self._take, stop.until(batches))
            # After a signal or a failure no more is read, but what was taken is still scored.
            if not is_live(self.logs):
                prepared = stack.enter_context(closing(ahead(prepared)))
            for batch in prepared:
                # Not each `Scored`: a batch of sparse logs would then hold a hundred versions.
                judged, findings = [], []
                for scored in self.detector.process(batch):
                    judged.append(scored.records)
                    findings.append(scored.findings)
                    results.follow(scored)
                    self.summary.add(scored)
                    with stop.on_failure():
                        if scores and not stop.failures:
                            scores.write(scored.records, scored.model.threshold)
                        watch(scored)
                with stop.on_failure():
                    self._recording.add(batch.records, judged, findings)
        self._new_alerts, self._unsent = results.opened, results.unsent
        if scores:
            with stop.on_failure():
                scores.close(self.detector.counts["warming"])

    def _take(self, batch: pl.DataFrame) -> Prepared:
        records = self.bookmarks.take(batch) if self.bookmarks else batch
        self.names.progress.note_used(records)
        return self.detector.prepare(records)

    def _remember(self, alerts: list[Alert]) -> None:
        self._sent.add(map(Revision.of, alerts))
        self._sent.keep_latest(KEPT_ALERTS)

    def _save(self) -> None:
        if self._files.save and self.bookmarks and self.detector.model:
            for prepare in self.before_saving:
                prepare()
            checkpoint = self.detector.checkpoint.kept(self._saved_settings, self._alerter.dump())
            assert checkpoint.position
            unsent = "".join(map(json_line, self._unsent))
            all_taken = not (self.stop.signal or self.stop.failures)
            read = self.bookmarks.saved(all_taken=all_taken)
            names = self.names.dump(all_taken=all_taken)
            position = replace(
                checkpoint.position, unsent=unsent, sent=self._sent.dump(), read=read
            )
            save_checkpoint(replace(checkpoint, position=position, names=names), self._files.save)


def _page(alerts: AlertSettings) -> "RunReport":
    from pipeline.local.report import RunReport  # which a run without one should not wait for

    page = RunReport()
    page.allow_list = alerts.allow_list
    return page


def _print(printer: Outlet, alerts: list[Alert]) -> None:
    with writing("standard output"):
        try:
            printer(alerts)
        except OSError:
            # What is left in the buffer would fail again as Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise
