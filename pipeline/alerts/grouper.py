"""Runs of flagged records become alerts, which open, are updated and close. No clock is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import TypeAdapter

from pipeline.alerts.ecs import Alert, document
from pipeline.alerts.migrations import migrated
from pipeline.alerts.run import ModelInfo, PackedRun, Run, Status
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.summaries import Summary
from pipeline.errors import RarepathError

Explain = Callable[[list[int]], list[dict[str, Any]]]  # given rows of the batch
Known = Run | PackedRun

FORMAT = 2
BETTER = 0.5  # in score: worth the cost of a new explanation
DOUBLINGS = 5  # of the wait between updates
LEAST_SILENCE = 60.0  # seconds on the wall clock before a run is taken to have ended
PACKED_AFTER = 5.0  # seconds on the wall clock without a record
REMEMBERED = 86_400.0  # seconds on the wall clock, for which a late record finds a closed alert


@dataclass
class _Stored:
    runs: list[Run]
    forgotten: list[str]


_STORED = TypeAdapter(_Stored)


class Grouper:
    """Holds at most `max_open_alerts` open runs, and as many closed ones."""

    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._runs: dict[str, Known] = {}
        self._changed: set[str] = set()
        self._stored: set[str] = set()  # the runs that `changes` must report when they go

    def add(
        self,
        found: Iterable[Summary],
        model: ModelInfo,
        explain: Explain,
        now: float,
        backlog: bool,
    ) -> list[Alert]:
        parts: dict[str, list[Summary]] = {}
        for part in found:
            parts.setdefault(f"{part.episode:016x}", []).append(part)
        runs = [self._extend(id, some, model, now, backlog) for id, some in parts.items()]

        # Explain now: the version that flagged these records will not be at hand later.
        better = [(run, new) for run in runs if (new := _better_example(run, parts[run.id]))]
        explanations = explain([part.peak_row for _, part in better]) if better else []
        for (run, part), explanation in zip(better, explanations, strict=True):
            run.example, run.example_kind = part.activity.peak, part.activity.kind
            run.explanation, run.model = explanation, model

        due: list[tuple[Known, Status]] = [
            (run, "update" if run.revisions else "open") for run in runs if self._due(run, now)
        ]
        return self._revise(due, now) + self._make_room(now)

    def tick(self, now: float, event_clock: float | None = None) -> list[Alert]:
        """Close the runs that have ended, and send the updates that were held back."""
        due: list[tuple[Known, Status]] = []
        for run in list(self._runs.values()):
            if isinstance(run, Run) and now - run.heard >= PACKED_AFTER:
                self._runs[run.id] = PackedRun(run)
            if run.closed:
                if now - run.told > REMEMBERED:
                    self._forget(run)
            elif self._ended(run, now, event_clock):
                due.append((run, "close"))
            elif self._due(run, now):
                due.append((run, "update"))
        return self._revise(due, now)

    def flush(self, now: float) -> list[Alert]:
        """Close every run, at the end of the input."""
        return self._revise([(run, "close") for run in self._runs.values() if not run.closed], now)

    def dump(self) -> bytes:
        self._stored = set(self._runs)
        return self._pack(self._runs)

    def changes(self) -> bytes:
        """What has changed since the last call."""
        changed, self._changed, self._stored = self._changed, set(), set(self._runs)
        return self._pack(changed) if changed else b""

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes."""
        if not packed:
            return
        content = orjson.loads(packed)
        if content["format"] > FORMAT:
            raise RarepathError(
                f"the open alerts are stored in format {content['format']}, and this rarepath "
                f"reads up to {FORMAT}; upgrade rarepath"
            )
        stored = _STORED.validate_python(migrated(content))
        self._runs |= {run.id: PackedRun(run) for run in stored.runs}
        for id in stored.forgotten:
            self._runs.pop(id, None)
        self._stored = set(self._runs)

    def _extend(
        self, id: str, parts: list[Summary], model: ModelInfo, now: float, backlog: bool
    ) -> Run:
        if id not in self._runs:
            first = parts[0]
            self._runs[id] = Run(
                id, first.entity, model, first.activity.first["number"], first.ends
            )
        run = self._runs[id] = _unpacked(self._runs[id])
        for part in parts:
            run.ends = max(run.ends, part.ends)
            if known := run.activities.get(part.activity.kind):
                known.merge(part.activity)
            else:
                run.activities[part.activity.kind], run.updates = part.activity, 0
        run.reopened |= run.closed
        run.heard, run.news, run.closed, run.backlog = now, True, False, backlog
        self._changed.add(id)
        return run

    def _due(self, run: Known, now: float) -> bool:
        wait: float = self._settings.update_every * 2 ** min(run.updates, DOUBLINGS)
        return not run.revisions or (run.news and now - run.told >= wait)

    def _ended(self, run: Known, now: float, event_clock: float | None) -> bool:
        # A reopened run waits, or an entity that lags behind would close again with every batch.
        settled = not run.reopened or now - run.told >= self._settings.update_every
        if event_clock is not None and event_clock > run.ends and settled:
            return True
        silence = min(max(run.ends - run.last_clock, LEAST_SILENCE), REMEMBERED)
        return now - run.heard >= (self._settings.close_after or silence)

    def _make_room(self, now: float) -> list[Alert]:
        """Close, and then forget, the runs that have been silent longest."""
        most = self._settings.max_open_alerts
        if len(self._runs) <= most:
            return []
        runs = sorted(self._runs.values(), key=lambda run: (run.heard, run.ends, run.id))
        surplus = [run for run in runs if not run.closed][:-most]
        alerts = self._revise([(run, "close") for run in surplus], now)
        for run in [run for run in runs if self._runs[run.id].closed][:-most]:
            self._forget(run)
        return alerts

    def _forget(self, run: Known) -> None:
        del self._runs[run.id]
        if run.id in self._stored:
            self._changed.add(run.id)
        else:
            self._changed.discard(run.id)

    def _revise(self, due: list[tuple[Known, Status]], now: float) -> list[Alert]:
        alerts = []
        for known, status in sorted(due, key=lambda pair: (pair[0].start, pair[0].id)):
            run = self._runs[known.id] = _unpacked(known)
            run.revisions += 1
            run.updates += status == "update"
            # An index keeps the revision made last, even if this worker's clock is behind.
            run.told, run.news, run.closed = max(now, run.told), False, status == "close"
            self._changed.add(run.id)
            if status == "open" or not self._settings.openings_only:
                alerts.append(document(run, status, run.told))
        return alerts

    def _pack(self, ids: Iterable[str]) -> bytes:
        ordered = sorted(ids)
        runs = (_unpacked(self._runs[id]) for id in ordered if id in self._runs)
        return orjson.dumps(
            {
                "format": FORMAT,
                "runs": [orjson.Fragment(orjson.dumps(run)) for run in runs],
                "forgotten": [id for id in ordered if id not in self._runs],
            }
        )


def _unpacked(run: Known) -> Run:
    return run.unpacked() if isinstance(run, PackedRun) else run


def _better_example(run: Run, parts: list[Summary]) -> Summary | None:
    """The new part whose peak shows the run's main activity better than its example."""
    main = run.ranked[0].kind
    part = next((part for part in parts if part.activity.kind == main), None)
    if part is None or run.example_kind != main:
        return part
    return part if part.activity.peak["score"] > run.example["score"] + BETTER else None
