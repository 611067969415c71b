"""What surrounds an embedded run: the allow-list's file, the wall clock and the report."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import typer

from pipeline.alerts.allow_file import AllowFile
from pipeline.alerts.ecs import Alert
from pipeline.arrays import Flags
from pipeline.detector.alerting import Alerter, RunReport
from pipeline.detector.embedded import Scored
from pipeline.errors import RarepathError
from pipeline.words import visible

TICK = 1.0  # seconds
NAMED = 3  # files, in a report


class WatchedAllowList:
    """A detector's `allow`, which reads its file again when that has changed."""

    def __init__(self, path: Path) -> None:
        self._file = AllowFile(path)
        self._stamp, self._list = self._file.stamp(), self._file.load()
        self._hits = Counter[str]()
        self._saving = True
        if not self._stamp:
            _warn(f"{path} does not exist, so nothing is allowed until it does")

    def __call__(self, records: pl.DataFrame) -> Flags:
        if (stamp := self._file.stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self._list = self._file.load()
            except RarepathError as error:
                _warn(f"{error}; the list stays as it was")
        allowed, hits = self._list.match(records)
        self._hits += hits
        if hits and self._saving:
            try:
                self._file.add_hits(hits)
            except (OSError, RarepathError) as error:
                self._saving = False
                _warn(f"hit counts are not stored: {error}")
        return allowed

    def summary(self) -> str:
        hits = ", ".join(f"{count:,} by {id}" for id, count in self._hits.most_common())
        return visible(f"allowed: {hits or 'none'}")


@contextmanager
def alerting(
    alerter: Alerter, outlet: Callable[[list[Alert]], None]
) -> Iterator[Callable[[Scored], None]]:
    """Yield a function that takes each batch. However the run ends, its alerts are closed."""
    lock, ended = threading.Lock(), threading.Event()

    def send(revise: Callable[[float], list[Alert]]) -> None:
        with lock:
            if alerts := revise(time.time()):
                outlet(alerts)

    def keep_time() -> None:
        with suppress(BrokenPipeError):  # the main thread ends the run when it next writes
            while not ended.wait(TICK):
                send(alerter.tick)

    ticker = threading.Thread(target=keep_time)
    ticker.start()
    try:
        yield lambda scored: send(lambda now: alerter.follow(scored, now))
    finally:
        ended.set()
        ticker.join()
        send(alerter.flush)


class Interruption:
    """Ctrl-C is how a run on a pipe ends. It takes effect between batches, so all can be saved."""

    def __init__(self) -> None:
        self.happened = False

    def until(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        with suppress(KeyboardInterrupt):
            for batch in batches:
                handler = signal.signal(signal.SIGINT, self._note)
                try:
                    yield batch
                finally:
                    signal.signal(signal.SIGINT, handler)
                if self.happened:
                    break
            else:
                return
        self.happened = True

    def _note(self, *_: object) -> None:
        self.happened = True


def write_report(page: RunReport, path: Path, files: Sequence[Path]) -> None:
    names = ["standard input" if str(file) == "-" else file.name for file in files]
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    page.write(path, "rarepath report", [f"{', '.join(names[:NAMED])}{more}"])


def _warn(text: str) -> None:
    typer.echo(visible(f"warning: {text}"), err=True)
