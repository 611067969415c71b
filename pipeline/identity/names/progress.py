"""How far the logs of names have been read, so that rolling runs take each lookup once."""

from typing import Any

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats

MAX_LOGS = 20_000


class Progress:
    def __init__(self) -> None:
        # How many sightings of each log were read. A log's key is its first sighting.
        self._logs: dict[str, int] = {}
        self._stored_logs: dict[str, int] = {}
        # The lookups that a run used before its early end: all from the first time to just before
        # the last, and so many of those at the last.
        self._used: tuple[float, float, int] | None = None
        self._repeated: tuple[float, float, int] | None = None  # what an earlier run had used

    def newly_read(self, log: str, count: int) -> int:
        """Note that a log has been read up to `count` sightings, and return how many are new."""
        before = self._logs.pop(log, 0)
        self._logs[log] = max(before, count)
        if len(self._logs) > MAX_LOGS:
            del self._logs[next(iter(self._logs))]
        return max(count - before, 0)

    def forget(self) -> None:
        """Let the next run read all logs of names from their start."""
        self._logs.clear()

    def note_used(self, records: pl.DataFrame) -> None:
        if "lookup" in records and len(times := records["ts"].filter(records["lookup"]).to_numpy()):
            first, last, ties = self._used or (np.inf, -np.inf, 0)
            latest = max(last, float(times.max()))
            ties = ties * (latest == last) + int(np.sum(times == latest))
            self._used = min(first, float(times.min())), latest, ties

    def are_new(self, times: Floats) -> Flags:
        """Which of these lookups were not used already by an earlier run that ended early."""
        if self._repeated is None:
            return np.ones(len(times), bool)
        first, last, ties = self._repeated
        tied = times == last
        self._repeated = first, last, ties - int(tied.sum())
        new: Flags = (times < first) | (times > last) | (tied & (tied.cumsum() > ties))
        return new

    def dump(self, *, all_taken: bool) -> dict[str, Any]:
        return (
            {"logs": self._logs} if all_taken else {"logs": self._stored_logs, "used": self._used}
        )

    def apply(self, stored: dict[str, Any]) -> None:
        self._logs |= stored.get("logs", {})
        self._stored_logs = dict(self._logs)
        self._used = self._repeated = stored.get("used")
