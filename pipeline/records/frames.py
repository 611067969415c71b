"""Batches from data frames: pandas, Polars or Arrow, under the names of any known format."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records.convert import ParseResult, convert
from pipeline.records.envelopes import UNKNOWN
from pipeline.records.formats import Match, Recogniser
from pipeline.records.formats.format import plain
from pipeline.records.headers import TEXT_KEYS
from pipeline.records.objects import Objects
from pipeline.records.schema import FLOW_DEFAULTS, FLOW_SCHEMA, KDD_SCHEMA, completed
from pipeline.records.times import Clock

_KDD = frozenset(KDD_SCHEMA.items()) - {("label", pl.String()), ("line", pl.Int64())}
_FIRST_FLOW = frozenset(
    item for item in FLOW_SCHEMA.items() if item[0] not in (*FLOW_DEFAULTS, "label", "line")
)


def from_frame(
    records: Any, *, format: str | None = None, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """A batch from a frame. A batch is returned as it is, and a row that is no record is an error.

    `line` counts the frame's rows from 1.
    """
    if isinstance(records, pl.DataFrame) and not columns:
        given = set(zip(records.columns, records.dtypes, strict=True))
        if given >= _KDD:
            return records
        if given >= _FIRST_FLOW:
            return completed(records)
    frame, recognise, out = (
        _polars(records),
        Recogniser(format, columns),
        ParseResult(clock=Clock()),
    )
    if frame.is_empty():
        return pl.DataFrame(schema=FLOW_SCHEMA)
    read_frame(frame, 1, recognise, out)
    recognise.check_columns()
    if out.rejections:
        row, reason = min(out.rejections)
        if reason == UNKNOWN:
            reason += f" with the columns {', '.join(frame.columns)}; "
            reason += "name its fields with `pipeline.records.as_batch(frame, columns=...)`"
        raise RarepathError(f"row {row} of the frame: {reason} ({len(out.rejections):,} such rows)")
    batch = out.batch(None)
    if batch is None:
        return pl.DataFrame(schema=FLOW_SCHEMA)
    if "ts" not in batch and "entity" in frame:  # KDD rows name no host, but their caller may
        batch = batch.with_columns(frame["entity"].cast(pl.String).gather(batch["line"] - 1))
    return batch


def read_frame(frame: pl.DataFrame, first: int, recognise: Recogniser, out: ParseResult) -> None:
    """Add to `out` the records in `frame`, whose first row has the place `first`."""
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    names = {plain(name): name for name in reversed(frame.columns)}
    places = pl.int_range(first, first + frame.height, eager=True).alias("line")
    found = recognise(names.keys())
    text = next((names[key] for key in TEXT_KEYS if key in names), None)
    if (
        text
        and frame.schema[text] == pl.String
        and not (isinstance(found, Match) and found.complete)
    ):
        objects = Objects(recognise, out)
        objects.add_texts(places, frame[text])
        objects.finish()
    elif isinstance(found, Match):
        cells = (
            _cells(frame[names[source]], found.format.dtypes[field]).alias(field)
            for field, source in found.sources.items()
        )
        convert(found.format, pl.DataFrame([*cells, places]), out)
    elif found:
        out.skipped[found] += frame.height
    else:
        out.reject(places, UNKNOWN)


def _polars(records: Any) -> pl.DataFrame:
    if isinstance(records, pl.LazyFrame):
        return records.collect()
    if isinstance(records, pl.DataFrame):
        return records
    if hasattr(records, "reset_index"):  # pandas, whose index may be the time
        indexed = any(name and name not in records for name in records.index.names)
        records = records.reset_index(drop=not indexed)
        # A column of objects may mix numbers and text, such as Zeek's `-`, which Arrow refuses.
        loose = {name: "string" for name, dtype in records.dtypes.items() if dtype == "object"}
        return pl.DataFrame(records.astype(loose))
    if hasattr(records, "__arrow_c_stream__") or hasattr(records, "__arrow_c_array__"):
        return pl.DataFrame(records)
    raise RarepathError(
        f"records must be a pandas, Polars or Arrow frame, not {type(records).__name__}"
    )


def _cells(column: pl.Series, wanted: type[pl.DataType]) -> pl.Series:
    """The column in the type that a field takes, or else as text."""
    dtype = column.dtype
    if dtype in (pl.Datetime, pl.Date):
        column = column.dt.epoch("us") / 1e6
    elif dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    elif dtype == pl.List(pl.String):
        return column.list.join(",")
    elif dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        return pl.Series([None if v is None else str(v) for v in column.to_list()], dtype=pl.String)
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if wanted != pl.Float64:
            return column.cast(pl.String).str.strip_suffix(".0")
    fits = column.dtype.is_numeric() if wanted == pl.Float64 else column.dtype == wanted
    return column.cast(wanted if fits else pl.String)
