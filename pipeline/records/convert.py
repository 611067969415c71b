"""From the cells of one format to checked records."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.records import times
from pipeline.records.faults import CHECKED_AGAIN, find_faults, reasons
from pipeline.records.fields import trimmed
from pipeline.records.formats.format import Format
from pipeline.records.formats.name_logs import NAMELESS
from pipeline.records.plans import Plan, plan_for
from pipeline.records.values import read_values

_FAULTY_NAMES = "faulty records of name logs"
_COUNT_OF_DAYS = "may be a spreadsheet's count of days; write it as YYYY-MM-DD hh:mm:ss"


@dataclass
class ParseResult:
    """What a stretch of input held. A record's `line` is its place, a number that orders it."""

    frames: list[pl.DataFrame] = field(default_factory=list)
    sightings: list[pl.DataFrame] = field(default_factory=list)  # from logs of names
    skipped: Counter[str] = field(default_factory=Counter)
    rejections: list[tuple[int, str]] = field(default_factory=list)  # place and reason
    observers: list[pl.DataFrame] = field(default_factory=list)  # `line` and `observer`
    may_be_mixed: bool = True  # no header says that all rows are of another log
    clock: times.Clock | None = None  # the file's clock, if the input is a file

    def reject(self, places: Iterable[int], reason: str) -> None:
        self.rejections += ((place, reason) for place in places)

    def moved(self, by: int) -> Self:
        """A copy in which `by` is added to every place."""
        later = pl.col("line") + by
        return replace(
            self,
            frames=[frame.with_columns(later) for frame in self.frames],
            sightings=[frame.with_columns(later) for frame in self.sightings],
            observers=[frame.with_columns(later) for frame in self.observers],
            rejections=[(place + by, reason) for place, reason in self.rejections],
        )

    def sighted(self) -> pl.DataFrame | None:
        """The sightings, in the order of the input."""
        return (
            pl.concat(self.sightings).sort("line", maintain_order=True) if self.sightings else None
        )

    def batch(self, sensor: str | None) -> pl.DataFrame | None:
        """The records of `sensor`, or else of the first one's sensor. Others count as skipped."""
        if not self.frames:
            return None
        sensor = sensor or min(self.frames, key=lambda frame: frame["line"][0])["sensor"][0]
        kept = []
        for frame in self.frames:
            own = frame["sensor"] == sensor
            if not own.all():
                for other, count in frame["sensor"].filter(~own).value_counts().iter_rows():
                    self.skipped[f"{other} records"] += count
                frame = frame.filter(own)
            if frame.height:
                kept.append(frame)
        if len(kept) > 1:
            return pl.concat(kept).sort("line", maintain_order=True)
        return kept[0] if kept else None


def convert(format: Format, cells: pl.DataFrame, out: ParseResult) -> None:
    """Add to `out` the records in `cells`, which has a rising `line` and a column per field."""
    plan = plan_for(format, tuple(cells.columns), tuple(cells.dtypes))
    cells = _without_skipped(format, plan, cells, out)
    if cells.is_empty():
        return
    rewritten = plan.rewriting.run(cells) if plan.rewriting else cells
    values = read_values(format, plan.texts, rewritten.get_columns())
    if "observer" in values:
        out.observers.append(pl.DataFrame([values["line"], values["observer"]]))
    if format.day_first and out.clock and "ts" in plan.texts:
        written = cells.select(trimmed(pl.col("ts"))).to_series()
        values["ts"] = out.clock.settle(values["ts"], written)
    if format.own and out.clock and out.clock.counts_days(values.get("ts", pl.Series())):
        out.reject(cells["line"], f"{format.names['ts']} {_COUNT_OF_DAYS}")
        return
    records = plan.deriving.run(pl.DataFrame([*values.values()]))
    checked = (name for name in CHECKED_AGAIN if name in format.derived)
    derived = {name: records.drop_in_place(f"{name} derived") for name in checked}
    faults = list(find_faults(format, values, derived))
    faulty = np.logical_or.reduce([fault.rows for fault in faults]) if faults else None
    if format.gives_names:
        named = len(records) - records["sighting"].null_count()
        out.skipped += Counter({NAMELESS: len(records) - named})
        records = records if faulty is None else records.filter(~faulty)
        records = records.drop_nulls("sighting") if named < len(cells) else records
        out.skipped += Counter({_FAULTY_NAMES: named - len(records)})
    elif faulty is not None:
        out.rejections += reasons(format, faults, cells)
        records = records.filter(~faulty)
    if records.height:
        found = out.sightings if format.gives_names else out.frames
        found.append(_in_seconds(records) if format.timed else records)


def _without_skipped(
    format: Format, plan: Plan, cells: pl.DataFrame, out: ParseResult
) -> pl.DataFrame:
    """Skip records before most of their fields are read."""
    if plan.skipping is None:
        return cells
    telling = [cells[name] for name in ("line", *plan.skipping.needs)]
    values = read_values(format, plan.texts, telling)
    what = plan.skipping.run(pl.DataFrame([*values.values()]))["skipped"]
    if what.null_count() == len(what):
        return cells
    out.skipped.update({kind: count for kind, count in what.value_counts().iter_rows() if kind})
    return cells.filter(what.is_null())


def _in_seconds(records: pl.DataFrame) -> pl.DataFrame:
    # Polars divides by way of the reciprocal, which can miss the nearest float.
    for name in {"ts", "duration"}.intersection(records.columns):
        seconds = pl.Series(name, np.rint(records[name].to_numpy()) / 1e6, nan_to_null=True)
        records.replace_column(records.get_column_index(name), seconds)
    return records
