"""Records from the messages of a topic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from pipeline.records import alike, limits
from pipeline.records.convert import ParseResult
from pipeline.records.formats import Recogniser
from pipeline.records.lines import as_lines, read_lines
from pipeline.records.objects import Objects

_PLACES = 1 << 20  # per message: a record's place is message * _PLACES + line
_BRACE = ord("{")
_BLANK = "\ufeff \t\r\n"
_EMPTY = "the message is empty"
_recogniser = cache(Recogniser)


class Rejection(NamedTuple):
    message: int
    line: int
    reason: str


@dataclass(frozen=True)
class Parsed:
    frame: pl.DataFrame | None  # a batch, with the index of each record's `message`
    skipped_kinds: Counter[str]
    rejections: list[Rejection]
    observers: dict[str, list[int]]  # the messages of each sensor that gives its own name
    sightings: pl.DataFrame | None  # the records of name logs, with their `message` too

    @property
    def skipped(self) -> int:
        return self.skipped_kinds.total()


def parse_messages(
    values: Sequence[bytes | None], *, format: str | None = None, sensor: str | None = None
) -> Parsed:
    """Read each message on its own. No content raises an error.

    Records of another kind than `sensor`, or without it than the first record, are skipped.
    """
    out = ParseResult()
    objects = Objects(_recogniser(format), out)
    places: list[int] = []
    texts: list[str] = []
    for index in _add_alike(values, objects):
        place, value = index * _PLACES + 1, values[index]
        if value and value[0] == _BRACE and len(value) <= limits.LINE_LENGTH:
            try:
                objects.add(place, orjson.loads(value))
                continue
            except orjson.JSONDecodeError:
                pass
        lines = _lines(value)
        if isinstance(lines, str):
            out.rejections.append((place, lines))
        else:
            places += range(place, place + len(lines))
            texts += lines
    if texts:
        read_lines(as_lines(np.array(places), pl.Series(texts)), None, objects, out)
    objects.finish()

    batch, observers = out.batch(sensor), {}
    if batch is not None:
        observers = _observers(out, batch["line"])
    rejections = [Rejection(*divmod(place, _PLACES), why) for place, why in sorted(out.rejections)]
    return Parsed(_placed(batch), out.skipped, rejections, observers, _placed(out.sighted()))


def _add_alike(values: Sequence[bytes | None], objects: Objects) -> Sequence[int]:
    """Add the messages of which many are alike, and return the indices of the others."""
    if len(values) < alike.MIN_TEXTS:
        return range(len(values))
    try:
        texts = pl.Series(values, dtype=pl.Binary).cast(pl.String)
    except pl.exceptions.ComputeError:  # some message is not UTF-8
        ascii_only = [value if value and value.isascii() else None for value in values]
        texts = pl.Series(ascii_only, dtype=pl.Binary).cast(pl.String)
    short = (texts.str.len_bytes() <= limits.LINE_LENGTH).fill_null(False)
    texts = texts if short.all() else texts.set(~short, "")
    left: list[int] = objects.add_alike(np.arange(len(values)) * _PLACES + 1, texts).tolist()
    return left


def _placed(rows: pl.DataFrame | None) -> pl.DataFrame | None:
    if rows is None:
        return None
    message, line = divmod(rows["line"].to_numpy(), _PLACES)
    rows.replace_column(rows.get_column_index("line"), pl.Series("line", line))
    return rows.hstack([pl.Series("message", message)])


def _observers(out: ParseResult, accepted: pl.Series) -> dict[str, list[int]]:
    """Only accepted records count, or a host's Suricata would hide that its Zeek has died."""
    if not out.observers:
        return {}
    named = pl.concat(out.observers).drop_nulls()
    if out.rejections or len(out.frames) > 1:  # otherwise all that are named were accepted
        named = named.filter(named["line"].is_in(accepted.implode()))
    return dict(named.group_by("observer").agg(pl.col("line") // _PLACES).iter_rows())


def _lines(value: bytes | None) -> list[str] | str:
    """The lines of a message, or the reason to reject it whole."""
    if value is None:
        return _EMPTY
    if len(value) > limits.MESSAGE_BYTES:
        return f"the message is larger than the limit of {limits.MESSAGE_BYTES >> 20} MiB"
    if 0 in value:
        return "the message is binary, not UTF-8 text"
    text = value.decode(errors="replace")
    if not (content := text.lstrip(_BLANK)) or content.isspace():
        return _EMPTY
    if "\n" not in text and "\r" not in text:
        return [text]
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", limits.MESSAGE_LINES)
    if any(lines[limits.MESSAGE_LINES :]):
        return f"the message has more lines than the limit of {limits.MESSAGE_LINES:,}"
    pretty = content.partition("\n")[0].strip() in ("{", "[")
    return [text] if pretty else lines
