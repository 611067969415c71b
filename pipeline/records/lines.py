"""Lines of text, sorted into JSON records, headers and rows."""

from collections import Counter

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Integers
from pipeline.records import limits
from pipeline.records.convert import ParseResult
from pipeline.records.headers import EXPORT, Headers, read_headerless
from pipeline.records.objects import Objects
from pipeline.records.rows import RowLayout, read_rows, split_rows

FILE_PLACES = 1 << 40  # where files are parsed together, each has this many places for its lines

_FILLED = r'[^\s,;|"]'  # spreadsheets save rows of empty cells
# Joining files leaves byte-order marks, and rotating a log in place leaves zeros.
_DEBRIS = "\ufeff\0"
_JSON = r"^\s*[{\[]"
_BRACKETED = r'^\[[^\]{"]*\] *\S'  # a prefix, such as a time
# Every row has a number with a point, or two numbers side by side, and no header has.
_ROW = r'^(?:[^#@%"]|"[^#]).*?[0-9][.,:;\t ][0-9]|^[0-9][.,:;\t ][0-9]'
# A row that starts like this is also filled, has no debris and is no JSON. Most lines are such.
_PLAIN_ROW = r'^(?:(?:[0-9A-Za-z]|"[^#]).*?)?[0-9][.,:;\t ][0-9]'
_TITLE_LINES = 10
_CELLS = r"(?:[^,;\t][,;\t]+){5}"  # more than a title has


def as_lines(places: Integers, texts: pl.Series) -> pl.DataFrame:
    """Lines for `read_lines`. Only those that are not `plain` need a closer look."""
    plain = texts.str.contains(_PLAIN_ROW).alias("plain")
    return pl.DataFrame([pl.Series("line", places), texts.alias("text"), plain])


def filled(lines: pl.DataFrame) -> pl.DataFrame:
    return _only(lines, _matches(lines, _FILLED, if_plain=True))


def _matches(lines: pl.DataFrame, pattern: str, *, if_plain: bool) -> Flags:
    """Which lines contain a pattern, given the answer for all those that are plain."""
    found, odd = np.full(lines.height, if_plain), ~lines["plain"]
    if odd.any():
        found[odd.to_numpy()] = lines["text"].filter(odd).str.contains(pattern).to_numpy()
    return found


def _only(lines: pl.DataFrame, kept: Flags) -> pl.DataFrame:
    return lines if kept.all() else lines.filter(kept)


def read_lines(
    lines: pl.DataFrame, headers: Headers | None, objects: Objects, out: ParseResult
) -> None:
    """Read the lines that `as_lines` gave. JSON is left in `objects`."""
    long = lines["text"].str.len_bytes() > limits.LINE_LENGTH
    if long.any():
        out.reject(lines["line"].filter(long), limits.TOO_LONG)
        lines = lines.filter(~long)
    if _matches(lines, f"^[{_DEBRIS}]", if_plain=False).any():
        lines = lines.with_columns(pl.col("text").str.strip_chars_start(_DEBRIS))
    is_json = _matches(lines, _JSON, if_plain=False)
    if is_json.any():
        is_json &= ~_matches(lines, _BRACKETED, if_plain=False)
        json = _only(lines, is_json)
        objects.decode(json["line"].to_numpy(), json["text"])
        lines = lines.filter(~is_json)
    if lines.is_empty():
        return
    if headers is None:
        _read_bare(lines.filter(pl.col("text").str.contains(r"\S")), objects, out)
        return
    for layout, rows in _by_layout(lines, headers):
        if isinstance(layout, RowLayout) and layout.format is EXPORT:
            if (cells := split_rows(layout, rows, out)) is not None:
                objects.add_texts(cells["line"], cells["text"])
        elif isinstance(layout, RowLayout):
            read_rows(layout, rows, out)
            out.may_be_mixed = False
        elif layout:
            out.skipped[layout] += rows.height
            out.may_be_mixed = False
        else:
            if headers.current:
                title = pl.col("line") % FILE_PLACES <= _TITLE_LINES
                title &= ~pl.col("text").str.contains(_CELLS)
                out.skipped += Counter({"title lines": rows.filter(title).height})
                rows = rows.filter(~title)
            _read_bare(rows, objects, out)


def _by_layout(
    lines: pl.DataFrame, headers: Headers
) -> list[tuple[RowLayout | str | None, pl.DataFrame]]:
    """Leave out headers and comments, and group the rows by the header above them."""
    wordy = np.flatnonzero(~_matches(lines, _ROW, if_plain=True))
    if not len(wordy):
        return [(headers.current, lines)]
    numbers = {headers.current: 0}
    group = np.empty(lines.height, np.int64)
    start = number = 0
    for row, text in zip(wordy.tolist(), lines["text"].gather(wordy).to_list(), strict=True):
        if headers.read(text):
            group[start:row], group[row] = number, -1
            start, number = row + 1, numbers.setdefault(headers.current, len(numbers))
    group[start:] = number
    parts = lines.hstack([pl.Series("group", group)]).partition_by("group", as_dict=True)
    return [(layout, parts[number,]) for layout, number in numbers.items() if (number,) in parts]


def _read_bare(rows: pl.DataFrame, objects: Objects, out: ParseResult) -> None:
    """Read rows that stand under no header. Those of no known look may be records with a prefix."""
    others = read_headerless(rows, objects.recognise.forced, out)
    objects.add_texts(others["line"], others["text"])
