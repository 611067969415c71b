"""Times as sensors write them, in whole microseconds since the epoch."""

import re
from functools import cache

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.records import limits

# Microseconds per unit, and the earliest time in seconds for which that unit is believed. The
# ranges do not overlap, and the gaps between them keep nonsense from passing for a time.
_UNITS = ((1e6, 0.0), (1e3, 6e8), (1.0, 1.2e9), (1e-3, 1.2e9))
_RANGES = np.array([time * 1e6 / unit for unit, first in _UNITS for time in (first, limits.TIME)])
_UNIT_OF_RANGE = np.array([np.nan, *(each for unit, _ in _UNITS for each in (unit, np.nan))])

_ISO = "%Y-%m-%dT%H:%M:%S%.f%#z"
_PLAIN_ISO = r"^[-0-9]+T[0-9:.]+(?:Z|[+-][0-9]{2}:?[0-9]{2})$"  # needs no change to be parsed
_OFFSET = r"(?:[Zz]|[+-][0-9]{2}(?::?[0-9]{2})?)(?: UTC)?$"
_DAY_FIRST = ("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S%.f", "%d/%m/%Y %H:%M")
# What a spreadsheet leaves of a time: too few digits, or a count of days.
EXPONENT = "E+"
_ROUNDED = r"^[0-9](?:\.[0-9]{0,8})?E\+"
_SERIAL_DAYS = r"^[0-9]{5}(?:\.[0-9]*)?$"
AMBIGUOUS = re.compile(r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")
_UNMARKED = r"^[0-9]{1,2}/[0-9]{1,2}/[0-9]{4} [0-9:.]+$"  # with neither AM nor PM
_HOUR = 3600e6
_HALF_DAY, _DAY, _YEAR = 12 * _HOUR, 24 * _HOUR, 365 * 24 * _HOUR
_NEIGHBOURS = 33  # rows, with which a time is compared
_DISORDER = 4 * _HOUR  # a row that seems further back than this is in the next half of the day


def latest_so_far(seconds: Floats, written: Floats) -> Floats:
    """The running maximum of a log's times, given when each row was `written`.

    A time is wrong, and does not count, if it is over a day ahead of most of the next rows. The
    last rows have none to be compared with, so there it must be a year ahead of those before.
    """
    if not len(seconds) or seconds.max() - written.min() <= _DAY / 1e6:
        return np.maximum.accumulate(seconds)
    longest_step = np.abs(np.diff(written)).max(initial=0)
    if longest_step * _NEIGHBOURS + (seconds - written).max() < _DAY / 1e6:
        return np.maximum.accumulate(seconds)  # no time is a day ahead of any neighbour
    rows = pl.Series(written)
    before = rows.rolling_quantile(0.5, "lower", _NEIGHBOURS, min_samples=1).to_numpy()
    after = rows.reverse().rolling_quantile(0.5, "higher", _NEIGHBOURS, min_samples=1).to_numpy()
    usual = after[::-1].copy()
    last = slice(-_NEIGHBOURS // 2, None)
    usual[last] = np.where(usual[last] > before[last] + _YEAR / 1e6, before[last], usual[last])
    wrong = seconds > usual + _DAY / 1e6
    return np.maximum.accumulate(np.where(wrong, written.min(), seconds))


def from_number(epochs: pl.Series) -> pl.Series:
    """Read seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    numbers = epochs.to_numpy()
    units = _UNIT_OF_RANGE[np.searchsorted(_RANGES, numbers, "right")]
    return pl.Series(epochs.name, np.rint(numbers * units), nan_to_null=True)


def from_text(texts: pl.Series, day_first: bool) -> pl.Series:
    """Read numbers or dates. A date with no offset is in UTC."""
    epochs = texts.cast(pl.Float64, strict=False)
    if epochs.null_count() == len(epochs):
        return _from_dates(texts, day_first)
    times = from_number(epochs.set(texts.str.contains(_ROUNDED).fill_null(False), None))
    if epochs.null_count() == texts.null_count():
        return times
    return times.fill_null(_from_dates(texts, day_first))


def _from_dates(texts: pl.Series, day_first: bool) -> pl.Series:
    plain = texts.str.contains(_PLAIN_ISO).all()
    date = _parse(pl.col("text"), _ISO) if plain else _date(day_first)
    return texts.to_frame("text").select(date).to_series().alias(texts.name)


@cache
def _date(day_first: bool) -> pl.Expr:
    text = pl.col("text")
    iso = text.str.strip_suffix(" UTC").str.replace_all("/", "-", literal=True)
    iso = iso.str.replace(" ", "T", literal=True)
    zone = pl.when(text.str.contains(_OFFSET)).then(pl.lit("")).otherwise(pl.lit("Z"))
    others = [_parse(text, pattern) for pattern in _DAY_FIRST if day_first]
    return pl.coalesce(_parse(iso + zone, _ISO), *others)


def not_serial(text: pl.Expr) -> pl.Expr:
    """Unset a spreadsheet's count of days, in a format that would take it for a time in 1970."""
    return pl.when(~text.str.contains(_SERIAL_DAYS)).then(text)


def _parse(text: pl.Expr, pattern: str) -> pl.Expr:
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    return parsed.dt.epoch("us").cast(pl.Float64)


def is_unmarked(text: str) -> bool:
    """Whether this is a day-first time that lacks nothing but AM or PM."""
    readable = from_text(pl.Series([text]), day_first=True).item() is not None
    return readable and bool(re.match(_UNMARKED, text))


class Clock:
    """What only a file's other rows tell of a time, such as a missing AM or PM."""

    def __init__(self) -> None:
        self.has_settled = False  # whether it was ever asked to
        self._has_24_hours = False
        self._last = -np.inf
        self._counts_days: bool | None = None

    def counts_days(self, times: pl.Series) -> bool:
        """Whether the file begins with times that, as a spreadsheet's days, lie in 2000 to 2099."""
        if self._counts_days is None and times.count():
            self._counts_days = times.is_between(36_526e6, 73_051e6).all()
        return bool(self._counts_days)

    def settle(self, times: pl.Series, cells: pl.Series) -> pl.Series:
        """The times, with null for those that fit neither half of their day."""
        self.has_settled = True
        rows = (cells.str.contains(_UNMARKED) & times.is_not_null()).arg_true()
        written = times.gather(rows).to_numpy()
        hours = written % _DAY // _HOUR
        self._has_24_hours |= bool(np.any((hours == 0) | (hours > 12)))
        if self._has_24_hours or rows.is_empty():
            return times
        days = np.split(written, np.flatnonzero(np.diff(written // _DAY)) + 1)
        settled = np.concatenate([self._one_day(day) for day in days])
        return times.clone().scatter(rows, settled).fill_nan(None)

    def _one_day(self, written: Floats) -> Floats:
        midnight = written[0] // _DAY * _DAY
        steps = np.diff(written, prepend=max(self._last, 0))
        followed = np.cumsum((steps + _DISORDER) % _HALF_DAY - _DISORDER)
        # The rows go on from the one before. Failing that, their times are as written.
        readings = [followed + self._last] + ([written] if steps.min() >= -_DISORDER else [])
        if not midnight <= self._last < midnight + _DAY:
            from_first = written[0] + followed - followed[0]
            readings += [from_first, from_first - _HALF_DAY, from_first + _HALF_DAY]
        for times in readings:
            if times.min() >= midnight and times.max() < midnight + _DAY:
                self._last = times[-1]
                return times
        return np.full(len(written), np.nan)
