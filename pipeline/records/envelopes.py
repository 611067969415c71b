"""Records inside what log shippers and exports put around them.

There is one rule. What is no record itself is searched for records: an object under each of its
keys, a list in each item, and the text under a key such as `message` after any prefix.
"""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import orjson

from pipeline.records import limits
from pipeline.records.formats.format import plain
from pipeline.records.headers import HEADERLESS, TEXT_KEYS

UNKNOWN = "unknown format"
TOO_DEEP = f"no record within the limit of {limits.WRAPPING} levels of wrapping"

_PREFIX = rf"(?:.{{1,{limits.TEXT_LENGTH}}}?[ :\t])??"  # such as syslog's, or a time


class Rank(IntEnum):
    """A shipper may keep one record twice, parsed and as text. Only the higher rank is read."""

    NOTHING = 0
    FAULT = 1
    DOUBTFUL = 2  # has some names of a record, but may be a wrapper all the same
    TEXT = 3
    RECORD = 4


class Row(NamedTuple):
    text: str


class Fault(NamedTuple):
    reason: str


class Found(NamedTuple):
    rank: Rank
    items: list[Any]  # each a Row, a Fault, or what `judge` made of an object


# Given an object and the key above it: its own rank, and what to return for it.
Judge = Callable[[dict[str, Any], str], tuple[Rank, Any]]

_NOTHING = Found(Rank.NOTHING, [Fault(UNKNOWN)])


def unwrap(value: Any, judge: Judge, key: str = "", depth: int = 0) -> Found:
    """The records in a decoded JSON value, or else the reason why there is none."""
    kind = type(value)
    if kind not in (dict, list) and not (kind is str and _holds_text(key)):
        return _NOTHING
    if depth > limits.WRAPPING:
        return Found(Rank.FAULT, [Fault(TOO_DEEP)])
    if kind is str:
        return _in_text(value, judge, depth)
    if kind is list:
        parts = [
            unwrap(item, judge, key, depth + 1) for item in value if type(item) in (dict, list, str)
        ]
        rank = max((part.rank for part in parts), default=Rank.NOTHING)
        return Found(rank, [item for part in parts for item in part.items]) if rank else _NOTHING
    rank, judged = judge(value, key)
    own = Found(rank, [judged]) if rank else _NOTHING
    if rank is Rank.RECORD:
        return own
    parts = [unwrap(inner, judge, name, depth + 1) for name, inner in value.items()]
    best = max([*parts, own], key=lambda part: part.rank)
    if best.rank is not Rank.RECORD:
        return best
    return Found(
        best.rank, [item for part in parts if part.rank is best.rank for item in part.items]
    )


@lru_cache(maxsize=1024)
def _holds_text(key: str) -> bool:
    return plain(key) in TEXT_KEYS


@cache
def _start() -> re.Pattern[str]:
    """After a prefix: a JSON object, or a row that needs no header. It is slow to compile."""
    rows = "|".join(HEADERLESS)
    return re.compile(rf'{_PREFIX}(?:(?P<json>\{{\s*"|^\[\s*\{{)|(?P<row>{rows}))')


def _in_text(text: str, judge: Judge, depth: int) -> Found:
    text = text.strip(" \r\n")
    start = _start().match(text)
    if not start and "#011" in text:  # how rsyslog writes a tab
        start = _start().match(text := text.replace("#011", "\t"))
    if not start:
        return _NOTHING
    if start["row"] is not None:
        return Found(
            Rank.TEXT, [Row(row) for row in text[start.start("row") :].splitlines() if row]
        )
    try:
        found = unwrap(orjson.loads(text[start.start("json") :]), judge, depth=depth + 1)
    except orjson.JSONDecodeError as error:
        # The record that a shipper cut short must not pass for one of its other events.
        return Found(Rank.DOUBTFUL, [Fault(f"not valid JSON: {error.msg}")])
    return Found(min(found.rank, Rank.TEXT), found.items)
