"""Quantities and times as people read and type them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 253_402_300_799.0  # the end of the year 9999


def rounded(value: float) -> str:
    """The value with two significant digits."""
    return f"{float(f'{value:.2g}'):,.2f}".rstrip("0").rstrip(".")


def size(count: float) -> str:
    for unit, step in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.995 * step:
            return f"{rounded(count / step)} {unit}"
    return f"{rounded(round(count))} B"


def span(seconds: float) -> str:
    for unit, step, least in (("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if seconds >= least * step:
            return f"{rounded(seconds / step)} {unit}"
    return f"{rounded(seconds)} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=min(max(seconds, 0), _LAST_SECOND))


def timestamp(seconds: float) -> str:
    return moment(seconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_minute(seconds: float) -> str:
    return f"{timestamp(seconds)[:16]}Z"


def parse_time(text: str) -> datetime:
    """Read ISO 8601, in UTC unless it has an offset. Raises ValueError."""
    written = datetime.fromisoformat(text)
    return written.replace(tzinfo=written.tzinfo or UTC)


def visible(text: str) -> str:
    """Spell out the characters that would drive a terminal or reorder the text around them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
