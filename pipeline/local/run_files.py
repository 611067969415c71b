"""The files of a run, and the checks that none of them is lost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipeline.detector import model_file
from pipeline.errors import RarepathError
from pipeline.history.folder import Folder
from pipeline.history.recorder import Recorder
from pipeline.history.settings import HistorySettings, beside
from pipeline.outputs import begins_with, check_output

MAX_NAMED = 3  # A report names this many of the logs.


@dataclass(frozen=True)
class RunFiles:
    logs: Sequence[Path]
    model: Path | None = None
    scores: Path | None = None
    score_details: bool = False
    alerts: Path | None = None
    report: Path | None = None
    save: Path | None = None
    history: Path | None = None

    def check(self, allow_list: Path | None) -> None:
        def identity(path: Path) -> object:
            return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

        taken = {identity(path) for path in (*self.logs, self.model, allow_list, self.save) if path}
        for name in ("scores", "alerts", "report"):
            if path := getattr(self, name):
                if identity(path) in taken:
                    raise RarepathError(f"--{name} would overwrite {path}, which this run uses")
                taken.add(identity(path))
        if self.score_details and not self.scores:
            raise RarepathError("--score-details adds columns to --scores FILE; give that too")
        if self.scores:
            check_output(self.scores, "file of scores", begins_with(b"row,score,"))
        if self.alerts:
            check_output(self.alerts, "file of alerts", _holds_alerts)
        if self.report:
            from pipeline.web.report import check_replaceable  # which few runs should wait for

            check_replaceable(self.report)
        if self.save:
            model_file.check_replaceable(self.save)

    def check_first_save(self) -> None:
        """A run that starts from nothing must not replace what other runs have learned."""
        if not self.model and self.save and self.save.is_file() and self.save.stat().st_size:
            raise RarepathError(
                f"--save would replace the model {self.save} with a new one; "
                f"add --model {self.save} to go on from it, or remove it"
            )

    @contextmanager
    def recording(self) -> Iterator[Recorder | None]:
        """The run's history. A report needs one, so it may be a temporary one."""
        settings = HistorySettings.load(history=self.history)
        # A model may also be saved to a pipe or a device, beside which nothing can lie.
        save = self.save
        # A setting may name the live history, for searches. Logs would count twice in that.
        if settings.history and (self.history or not Folder(settings.history).is_from_kafka()):
            yield Recorder(settings.history, settings)
        elif save and settings.history_days and (save.is_file() or not save.exists()):
            yield Recorder(beside(save), settings)
        elif self.report:
            with Recorder.temporary() as recorder:
                yield recorder
        else:
            yield None

    def describe_logs(self) -> str:
        names = ["standard input" if str(log) == "-" else log.name for log in self.logs]
        more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
        return f"{', '.join(names[:MAX_NAMED])}{more}"


def _holds_alerts(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"rarepath":{"alert_id"' in file.readline(1 << 16)
