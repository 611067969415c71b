"""What surrounds an embedded run: the allow-list's file, and Ctrl-C."""

import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from pipeline.alerts.allow_file import AllowFile
from pipeline.arrays import Flags
from pipeline.errors import RarepathError
from pipeline.words import visible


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


def _warn(text: str) -> None:
    print(visible(f"warning: {text}"), file=sys.stderr)
