"""From the cells of one format to checked records."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl
from polars import col, lit, when

from pipeline.records import addresses, limits, times
from pipeline.records.fields import ADDRESS, FLOW_FIELDS, TIME, UNSET
from pipeline.records.formats.format import Format
from pipeline.records.schema import BENIGN, FLOW_DEFAULTS, KDD

_BENIGN_LABELS = (BENIGN, "normal", "0", "false")
_NO_VERDICT = ("unknown", "background", "no label", "needmanuallabel", "needlabel")
_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf)", re.I | re.A)
_FAULTY_NAMES = "faulty records of name logs"
_COUNT_OF_DAYS = "may be a spreadsheet's count of days; write it as YYYY-MM-DD hh:mm:ss"
_SHOWN = 40  # characters of a bad cell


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


@dataclass(frozen=True)
class _Plan:
    """The expressions for one format and one set of column types, in the order of their use."""

    trimmed: list[pl.Expr]  # which also add the fields that are absent
    values: list[pl.Expr]  # which also keep each cell, as `FIELD cell`
    derived: list[pl.Expr]  # which also say whether each value fits, as `FIELD fits`
    checks: dict[str, pl.Expr]  # true, false, or null for nothing to check
    result: list[pl.Expr]


def convert(format: Format, cells: pl.DataFrame, out: ParseResult) -> None:
    """Add to `out` the records in `cells`, which has a rising `line` and a column per field."""
    given = cells.schema
    plan = _plan(format, tuple(given.items()))
    cells = cells.with_columns(plan.trimmed)
    spelled = [
        addresses.canonical(cells[name]).alias(f"{name} spelled")
        for name, kind in format.fields.items()
        if kind is ADDRESS and name in given
    ]
    read = cells.hstack(spelled).with_columns(plan.values)
    if format.skipped is not None:
        # A cell that is no address may still tell what the record is.
        written = read.with_columns(cells.select(pl.selectors.matches("_ip$")))
        what = written.select(format.skipped).to_series()
        out.skipped.update(dict(what.drop_nulls().value_counts().iter_rows()))
        read = read.filter(what.is_null())
    if "observer" in given:
        out.observers.append(read[["line", "observer"]])
    if format.day_first and out.clock and given.get("ts") == pl.String:
        read = read.with_columns(ts=out.clock.settle(read["ts"], read["ts cell"]))
    if format.own and out.clock and out.clock.counts_days(read["ts"]):
        out.reject(read["line"], f"{format.names['ts']} {_COUNT_OF_DAYS}")
        return
    read = read.with_columns(plan.derived)
    records = read.select(plan.result)
    sound = records.drop_in_place("sound")
    if format.gives_names:
        out.skipped += Counter({_FAULTY_NAMES: int((~sound).sum())})
        out.sightings += [_in_seconds(records.filter(sound))] if sound.any() else []
        return
    if not sound.all():
        out.rejections += _reasons(format, plan, read.filter(~sound))
        records = records.filter(sound)
    if records.height:
        out.frames.append(_in_seconds(records) if format.timed else records)


def _in_seconds(records: pl.DataFrame) -> pl.DataFrame:
    # Polars divides by way of the reciprocal, which can miss the nearest float.
    for name in {"ts", "duration"}.intersection(records.columns):
        seconds = pl.Series(name, np.rint(records[name].to_numpy()) / 1e6, nan_to_null=True)
        records.replace_column(records.get_column_index(name), seconds)
    return records


@lru_cache(maxsize=64)
def _plan(format: Format, columns: tuple[tuple[str, pl.DataType], ...]) -> _Plan:
    given = dict(columns)
    trimmed: list[pl.Expr] = []
    values, fits, checks = [], [], {}
    for name, kind in format.fields.items():
        if name not in given:
            trimmed.append(lit(None, kind.dtype).alias(name))
            if name in format.required:
                checks[f"{name} missing"] = col(name).is_not_null()
            continue
        cell, is_text = col(name), given[name] == pl.String
        if is_text:
            trimmed.append(cell.str.strip_chars().replace(UNSET, None))
        value = kind.value(format.rewritten.get(name, cell), is_text, format.day_first)
        values += [cell.alias(f"{name} cell")]
        values += [(col(f"{name} spelled") if kind is ADDRESS else value).alias(name)]
        fit = kind.holds(col(name)).fill_null(False)
        if name not in format.required:
            fit |= col(f"{name} cell").is_null()
        fits.append(fit.alias(f"{name} fits"))
        checks[f"{name} cell"] = col(f"{name} fits")
    for name in ("duration", "src_bytes", "src_packets", "dst_bytes", "dst_packets"):
        if name in format.derived:
            checks[f"{name} derived"] = FLOW_FIELDS[name].holds(col(name))
    if "sensor" in given:
        checks["sensor derived"] = col("sensor") != KDD

    schema = format.schema
    present = {"line", *format.fields, *format.derived}
    result = {name: col(name) if name in present else lit(None) for name in schema}
    if "sensor" in schema:
        result["sensor"] = pl.coalesce(result["sensor"], lit(format.sensor))
    if "label" in given:
        result["label"] = _verdict(col("attack") if "attack" in given else lit(None))
    if "duration" in schema and format.timed:
        result["duration"] *= 1e6
        result["service"] = _service(result["service"].cast(pl.String))
        for name, default in FLOW_DEFAULTS.items():
            if default is not None:
                result[name] = pl.coalesce(result[name], default)
    if "sampling_rate" in given:
        for name in ("src_bytes", "dst_bytes", "src_packets", "dst_packets"):
            scaled = result[name] * col("sampling_rate").fill_null(1).clip(1)  # 0 is unsampled
            result[name] = scaled.round().clip(0, limits.COUNT)
    return _Plan(
        trimmed,
        values,
        fits + [expression.alias(name) for name, expression in format.derived.items()],
        checks,
        [
            *(result[name].cast(dtype, strict=False).alias(name) for name, dtype in schema.items()),
            pl.all_horizontal(checks.values()).fill_null(True).alias("sound"),
        ],
    )


def _service(written: pl.Expr) -> pl.Expr:
    """Zeek lists the protocols of a connection in any order."""
    service = written.str.to_lowercase()
    several = when(service.str.contains(",", literal=True)).then(service)
    return pl.coalesce(several.str.split(",").list.sort().list.join(","), service)


def _verdict(attack: pl.Expr) -> pl.Expr:
    verdicts = dict.fromkeys(_BENIGN_LABELS, BENIGN) | dict.fromkeys((*_NO_VERDICT, None))
    label = col("label").str.to_lowercase()
    return label.replace_strict(verdicts, default=pl.coalesce(attack, "label"))


def _reasons(format: Format, plan: _Plan, faulty: pl.DataFrame) -> list[tuple[int, str]]:
    """Name the first fault of each record."""
    first = pl.coalesce(when(~check).then(lit(name)) for name, check in plan.checks.items())
    reasons = []
    for (fault,), rows in faulty.with_columns(fault=first).group_by("fault"):
        name, _, check = fault.partition(" ")
        cells = rows[fault if check == "cell" else name].to_list()
        reasons += [
            (place, _reason(format, name, cell, derived=check == "derived"))
            for place, cell in zip(rows["line"].to_list(), cells, strict=True)
        ]
    return reasons


def _reason(format: Format, name: str, cell: object, derived: bool) -> str:
    if derived and name == "sensor":
        return f"the sensor of a flow cannot be {KDD!r}"
    if derived:
        return f"{name} works out as {cell:g}, which is not {FLOW_FIELDS[name].wanted}"
    called, kind = format.names[name].partition("|")[0], format.fields[name]
    if cell is None:
        return f"{called} is missing"
    text = str(cell)[: limits.TEXT_LENGTH]
    if kind.dtype == pl.Float64 and _NUMBER.fullmatch(text) and times.EXPONENT not in text:
        text = f"{float(text):.16g}"  # Text and numbers give one spelling.
    shown = repr(text if len(text) <= _SHOWN else f"{text[:_SHOWN]}...")
    if kind is TIME and not format.day_first and times.AMBIGUOUS.match(text):
        return f"{called} {shown} may be day first or month first; write it as YYYY-MM-DD hh:mm:ss"
    if kind is TIME and format.day_first and times.is_unmarked(text):
        return f"{called} {shown} has no AM or PM, and the order of the rows does not settle it"
    return f"{called} {shown} is not {kind.wanted}"
