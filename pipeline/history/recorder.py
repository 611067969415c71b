"""Adding records, findings and alerts to a history, each record once."""

import secrets
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from pipeline.alerts.published import Revision
from pipeline.errors import RarepathError
from pipeline.history import retention, tables
from pipeline.history.floods import bounded
from pipeline.history.folder import Change, Day, Folder
from pipeline.history.settings import HistorySettings
from pipeline.history.tables import ALERTS, DAY, FINDINGS, FINGERPRINTS, Table
from pipeline.keys import mix, text_keys
from pipeline.records.kinds import kind_of_batch
from pipeline.words import counted, timestamp

MAX_PENDING_ROWS = 250_000  # When this many rows wait in memory, they are written.
FLUSH_SECONDS = 30.0
MAX_FILES_A_DAY = 8  # When a table has more files for one day, its newest are merged.
_UNLIMITED = HistorySettings(history_days=100_000, history_mb=10**9)
_HASHED_NUMBERS = ("src_port", "dst_port", "src_bytes", "dst_bytes", "src_packets", "dst_packets")


class Recorder:
    """Call `flush` at the end. Several recorders, and any readers, may use one folder at once.

    With `recognise`, the records that another recorder has added are left out. That is for files,
    which users give again after a failure. Kafka's reader keeps its `position` instead.
    """

    def __init__(
        self, path: Path, settings: HistorySettings | None = None, *, recognise: bool = True
    ) -> None:
        self.folder, self._settings = Folder(path), settings or HistorySettings()
        if not self._settings.history_days:
            raise RarepathError(f"{path} would keep nothing: raise the setting history_days")
        self.folder.create()
        with self.folder.reading() as state:
            self._stored_position = state.position
        if recognise and state.position:
            raise RarepathError(f"{path} is kept from Kafka; give logs a history of their own")
        self.position = dict(state.position)  # move it on before adding what was read there
        self._run = secrets.randbits(63) if recognise else None
        self._records: list[pl.DataFrame] = []
        self._rows: defaultdict[Table, list[pl.DataFrame]] = defaultdict(list)
        self._pending = 0
        self._lock = threading.RLock()  # a quiet pipe is flushed by another thread
        self._counts = Counter[str]()
        self._has_dropped = False

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator[Self]:
        """A history with no limit on age or size, which is removed afterwards."""
        with tempfile.TemporaryDirectory(prefix="rarepath-history-") as path:
            yield cls(Path(path), _UNLIMITED, recognise=False)

    def add(self, identified: pl.DataFrame) -> None:
        """Take flows and lookups that have been through `identify`. KDD rows are ignored."""
        if len(identified) and kind_of_batch(identified).has_hosts:
            with self._lock:
                self._records.append(identified[tables.RECORDS.names()])
                self._note_pending(len(identified))

    def add_findings(self, findings: pl.DataFrame) -> None:
        self._add_rows(FINDINGS, tables.finding_rows(findings))

    def add_alerts(self, revisions: Iterable[Revision]) -> None:
        self._add_rows(ALERTS, tables.alert_rows(revisions))

    def flush(self) -> None:
        """Write what is pending, and with it the `position`."""
        with self._lock:
            if not self._pending:
                return
            with self.folder.changing() as change:
                self._move_position(change)
                if self._records:
                    self._write_traffic(
                        change, pl.concat(self._records, how="vertical_relaxed", rechunk=True)
                    )
                for table, frames in self._rows.items():
                    for day, rows in _by_day(table.merged(pl.concat(frames).lazy()).collect()):
                        self._write(change, table, day, rows)
            self._stored_position = dict(self.position)
            self._records, self._rows, self._pending = [], defaultdict(list), 0
            self._has_dropped |= retention.enforce(self.folder, self._settings)

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Also write what waits while a pipe is quiet. A failure shows at the next `flush`."""
        ended = threading.Event()

        def keep_time() -> None:
            while not ended.wait(FLUSH_SECONDS):
                with suppress(RarepathError):
                    self.flush()

        (timer := threading.Thread(target=keep_time)).start()
        try:
            yield
        finally:
            ended.set()
            timer.join()

    def note_gap(self, until: float) -> None:
        with self.folder.changing() as change:
            change.state.dropped["gap"] = timestamp(until)[:10]

    def summary(self) -> list[str]:
        """What this recorder has done, in lines for the user. A temporary one has none."""
        if self._settings is _UNLIMITED:
            return []
        counts = self._counts
        line = f"history: {counted(counts['added'], 'record')} added to {self.folder.path}"
        if counts["known"]:
            line += f", and {counts['known']:,} left out that it already had"
        if not (self._has_dropped or counts["summarised"]):
            return [line]
        with self.folder.reading() as state:
            return [line, *(f"history: {loss}" for loss in retention.losses(state))]

    def _add_rows(self, table: Table, rows: pl.DataFrame) -> None:
        if len(rows):
            with self._lock:
                self._rows[table].append(rows)
                self._note_pending(len(rows))

    def _note_pending(self, rows: int) -> None:
        self._pending += rows
        if self._pending >= MAX_PENDING_ROWS:
            self.flush()

    def _move_position(self, change: Change) -> None:
        if self.position != self._stored_position:
            if change.state.position != self._stored_position:
                raise RarepathError(f"another process also keeps {self.folder.path} from Kafka")
            change.state.position = self.position

    def _write_traffic(self, change: Change, records: pl.DataFrame) -> None:
        for day, own in _by_day(records, "ts"):
            new = self._unknown(change, day, own) if self._run is not None else own
            self._counts.update(added=len(new), known=len(own) - len(new))
            if len(new):
                first, last = new.select(first=pl.min("ts"), last=pl.max("ts")).row(0)
                change.state.days.setdefault(day, Day()).add(len(new), int(first), int(last))
                for table, rows in tables.traffic_rows(new).items():
                    self._write(change, table, day, rows)

    def _unknown(self, change: Change, day: str, records: pl.DataFrame) -> pl.DataFrame:
        """Leave out the records that other runs have added, and note the rest."""
        prints = _fingerprints(records).select(pl.lit(self._run, pl.Int64).alias("run"), pl.all())
        others = self.folder.scan(FINGERPRINTS, self.folder.files(FINGERPRINTS.name, day)).filter(
            pl.col("run") != self._run, pl.col("minute").is_in(prints["minute"].unique().implode())
        )
        both = pl.col("minute").cast(pl.Int64) * 2**32 + pl.col("hash")
        if len(known := others.select(both).collect().to_series()):
            new = ~prints.select(both).to_series().is_in(known.implode())
            records, prints = records.filter(new), prints.filter(new)
        self._write(change, FINGERPRINTS, day, prints)
        return records

    def _write(self, change: Change, table: Table, day: str, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        if merged := _to_merge(self.folder.files(table.name, day)):
            both = pl.concat([self.folder.scan(table, merged), rows.lazy()])
            rows = (both if table is FINGERPRINTS else table.merged(both)).collect()
            change.remove(merged)
        rows, saved = bounded(table, rows, retention.max_rows_an_hour(self._settings))
        change.state.days.setdefault(day, Day()).summarised += saved
        self._counts["summarised"] += saved
        change.write(table, day, rows.sort(table.keys[:2]) if table.keys else rows)


def _by_day(rows: pl.DataFrame, time: str = "last") -> Iterator[tuple[str, pl.DataFrame]]:
    days = rows[time] // DAY
    for day in sorted(distinct := days.unique()):
        yield timestamp(day * DAY)[:10], rows.filter(days == day) if len(distinct) > 1 else rows


def _to_merge(files: list[Path]) -> list[Path]:
    """A large file is merged only with as much again, so each row is rewritten only a few times."""
    if len(files) < MAX_FILES_A_DAY:
        return []
    sizes, taken = [file.stat().st_size for file in files], 1
    while taken < len(files) and sizes[-taken - 1] <= 2 * sum(sizes[-taken:]):
        taken += 1
    return files[-taken:]


def _fingerprints(records: pl.DataFrame) -> pl.DataFrame:
    """Hash each record by what the sensor wrote, since its names may come from later logs."""
    texts = (text_keys(records[name]) for name in ("src_ip", "dst_ip", "query"))
    times = (records[name].fill_null(-1).to_numpy().view(np.uint64) for name in ("ts", "duration"))
    numbers = (records[name].fill_null(-1).to_numpy() for name in _HASHED_NUMBERS)
    minutes = (records["ts"].to_numpy() % DAY // 60).astype(np.int16)
    return pl.DataFrame(
        {"minute": minutes, "hash": mix(*texts, *times, *numbers).astype(np.uint32)}
    )
