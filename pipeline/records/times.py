"""Times as sensors write them, in whole microseconds since the epoch."""

import re

import polars as pl

from pipeline.records import limits

# Microseconds per unit, and the earliest time in seconds for which that unit is believed. The
# ranges do not overlap, and the gaps between them keep nonsense from passing for a time.
_UNITS = ((1e6, 0.0), (1e3, 6e8), (1.0, 1.2e9), (1e-3, 1.2e9))

_YEAR_FIRST = (
    r"^([0-9]{4})[-/]([0-9]{2})[-/]([0-9]{2})[Tt ]([0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?) ?"
    r"(?:[Zz]|UTC|GMT|([+-][0-9]{2}(?::?[0-9]{2})?)(?: UTC)?)?$"
)
_DAY_FIRST = ("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S%.f", "%d/%m/%Y %H:%M")
AMBIGUOUS = re.compile(r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")


def from_number(epoch: pl.Expr) -> pl.Expr:
    """Read seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    return pl.coalesce(
        pl.when(epoch.is_between(earliest * 1e6 / unit, limits.TIME * 1e6 / unit, "left")).then(
            epoch * unit
        )
        for unit, earliest in _UNITS
    ).round()


def from_text(text: pl.Expr, day_first: bool) -> pl.Expr:
    """Read a number or a date. A date with no offset is in UTC."""
    # `1.5E+12` is what a spreadsheet leaves of a time.
    epoch = pl.when(~text.str.contains("E", literal=True)).then(text.cast(pl.Float64, strict=False))
    iso = text.str.replace(_YEAR_FIRST, "${1}-${2}-${3}T${4}${5}|")
    iso = iso.str.replace(r"(T[0-9:.]+)\|$", "${1}Z|")
    dates = [_parse(iso, "%Y-%m-%dT%H:%M:%S%.f%#z|")]
    if day_first:
        dates += [_parse(text, pattern) for pattern in _DAY_FIRST]
    date = pl.coalesce(dates)
    possible = date.is_between(0, limits.TIME * 1e6, "left")
    return pl.coalesce(from_number(epoch), pl.when(possible).then(date))


def _parse(text: pl.Expr, pattern: str) -> pl.Expr:
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    return parsed.dt.epoch("us").cast(pl.Float64)
