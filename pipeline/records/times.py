"""Times as sensors write them, in whole microseconds since the epoch."""

import re

import polars as pl

from pipeline.records import limits

# Microseconds per unit, and the earliest time in seconds for which that unit is believed. The
# ranges do not overlap, and the gaps between them keep nonsense from passing for a time.
_UNITS = ((1e6, 0.0), (1e3, 6e8), (1.0, 1.2e9), (1e-3, 1.2e9))

_OFFSET = r"(?:[Zz]|[+-][0-9]{2}(?::?[0-9]{2})?)(?: UTC)?$"
_DAY_FIRST = ("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S%.f", "%d/%m/%Y %H:%M")
# What a spreadsheet leaves of a time: too few digits, or a count of days.
EXPONENT = "E+"
_ROUNDED = r"^[0-9](?:\.[0-9]{0,8})?E\+"
_SERIAL_DAYS = r"^[0-9]{5}(?:\.[0-9]*)?$"
AMBIGUOUS = re.compile(r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")


def from_number(epoch: pl.Expr) -> pl.Expr:
    """Read seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    units = (
        epoch.is_between(earliest * 1e6 / unit, limits.TIME * 1e6 / unit, "left") * unit
        for unit, earliest in _UNITS
    )
    unit = sum(units, pl.lit(0.0))
    return pl.when(unit > 0).then((epoch * unit).round())


def from_text(text: pl.Expr, day_first: bool) -> pl.Expr:
    """Read a number or a date. A date with no offset is in UTC."""
    epoch = pl.when(~text.str.contains(_ROUNDED)).then(text.cast(pl.Float64, strict=False))
    iso = text.str.strip_suffix(" UTC").str.replace_all("/", "-", literal=True)
    iso = iso.str.replace(" ", "T", literal=True)
    zone = pl.when(text.str.contains(_OFFSET)).then(pl.lit("")).otherwise(pl.lit("Z"))
    date = _parse(iso + zone, "%Y-%m-%dT%H:%M:%S%.f%#z")
    if day_first:
        date = pl.coalesce(date, *(_parse(text, pattern) for pattern in _DAY_FIRST))
    return pl.coalesce(from_number(epoch), date)


def not_serial(text: pl.Expr) -> pl.Expr:
    """Unset a spreadsheet's count of days, in a format that would take it for a time in 1970."""
    return pl.when(~text.str.contains(_SERIAL_DAYS)).then(text)


def _parse(text: pl.Expr, pattern: str) -> pl.Expr:
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    return parsed.dt.epoch("us").cast(pl.Float64)
