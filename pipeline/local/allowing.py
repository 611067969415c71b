"""The allow-list of a run, which follows its file."""

import sys
from collections import Counter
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

    def confirmed(self, records: pl.DataFrame) -> Flags:
        return self._list.confirmed(records)

    def summary(self) -> str:
        return self._list.describe_hits(self._hits)


def _warn(text: str) -> None:
    say(f"warning: {text}")


def say(text: str) -> None:
    with suppress(OSError):  # a closed standard error must not stop a batch half-way
        print(visible(text), file=sys.stderr)
