"""Which records are faulty, and the reason that is given for each."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags
from pipeline.records import limits, times
from pipeline.records.fields import FLOW_FIELDS, TIME, Field, trimmed
from pipeline.records.formats.format import Format
from pipeline.records.schema import KDD

_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf)", re.I | re.A)
_SHOWN = 40  # characters of a bad cell
CHECKED_AGAIN = ("duration", "src_bytes", "src_packets", "dst_bytes", "dst_packets")  # if derived


class Fault(NamedTuple):
    field: str
    rows: Flags
    derived: pl.Series | None = None  # the field's values, if they are wrong and its cells are not


def find_faults(
    format: Format, values: Mapping[str, pl.Series], derived: Mapping[str, pl.Series]
) -> Iterator[Fault]:
    """The faults that some record has. Of several in one record, the first is reported."""
    for name, kind in format.fields.items():
        value = values.get(name)
        if name in format.required and (value is None or value.has_nulls()):
            everywhere = np.ones(len(values["line"]), bool)
            yield Fault(name, everywhere if value is None else value.is_null().to_numpy())
        if (unread := values.get(f"{name} unread")) is not None:
            yield Fault(name, unread.to_numpy())
        if value is not None and (rows := _out_of_range(kind, value)) is not None:
            yield Fault(name, rows)
    for name, value in derived.items():
        if (rows := _out_of_range(FLOW_FIELDS[name], value)) is not None:
            yield Fault(name, rows, value)
    if "sensor" in values and (is_kdd := values["sensor"] == KDD).any():
        yield Fault("sensor", is_kdd.fill_null(False).to_numpy(), values["sensor"])


def _out_of_range(kind: Field, values: pl.Series) -> Flags | None:
    if kind.dtype is not pl.Float64:
        return None
    holds = kind.holds(values.to_numpy())
    if np.count_nonzero(holds) + values.null_count() == len(values):
        return None
    wrong: Flags = ~holds & values.is_not_null().to_numpy()
    return wrong


def reasons(format: Format, faults: list[Fault], cells: pl.DataFrame) -> list[tuple[int, str]]:
    """The place of each faulty record, and its first fault in words."""
    found, sound = [], np.ones(cells.height, bool)
    for name, rows, derived in faults:
        first, sound = np.flatnonzero(rows & sound), sound & ~rows
        if derived is not None:
            shown = derived.gather(first).to_list()
        elif name not in cells:
            shown = [None] * len(first)
        elif cells[name].dtype == pl.String:
            shown = cells[first].select(trimmed(pl.col(name))).to_series().to_list()
        else:
            shown = cells[name].gather(first).to_list()
        found += [
            (place, _reason(format, name, cell, derived is not None))
            for place, cell in zip(cells["line"].gather(first).to_list(), shown, strict=True)
        ]
    return found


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
