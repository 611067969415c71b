"""Delimited rows, turned into columns of cells."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from polars import col

from pipeline.records import times
from pipeline.records.convert import ParseResult, convert
from pipeline.records.fields import NUMBER
from pipeline.records.formats.format import Format
from pipeline.records.joined import as_bytes


@dataclass(frozen=True)
class RowLayout:
    """Where the fields of a format stand in a row."""

    format: Format
    columns: tuple[tuple[str, int], ...]  # a field and its index
    separator: str
    fewest: int  # cells in a row
    most: int
    quoted: bool = True  # Zeek's own logs quote nothing
    spaced: bool = False  # IoT-23 parts its last columns with three spaces


def read_rows(layout: RowLayout, rows: pl.DataFrame, out: ParseResult) -> None:
    """Add to `out` the records in `rows`, which has the columns `line` and `text`."""
    if layout.format.timed:
        _read(layout, rows, out)
        return
    # Without a time, the rows of a flood repeat. Each run of them is read once.
    texts, places = rows["text"], rows["line"].to_numpy()
    new = np.append(True, (texts[1:] != texts[:-1]).to_numpy())
    runs, starts = np.cumsum(new) - 1, np.append(np.flatnonzero(new), len(new))
    once = ParseResult()
    _read(layout, texts.gather(starts[:-1]).to_frame().with_row_index("line"), once)
    for run, reason in once.rejections:
        out.reject(places[starts[run] : starts[run + 1]].tolist(), reason)
    for records in once.frames:
        row_of_run = np.full(len(starts), -1)
        row_of_run[records["line"].to_numpy()] = np.arange(len(records))
        accepted = row_of_run[runs] >= 0
        records = records[row_of_run[runs[accepted]]]
        records.replace_column(
            records.get_column_index("line"), pl.Series("line", places[accepted])
        )
        out.frames.append(records)


def _read(layout: RowLayout, rows: pl.DataFrame, out: ParseResult) -> None:
    if (cells := split_rows(layout, rows, out)) is not None:
        convert(layout.format, cells, out)


def split_rows(layout: RowLayout, rows: pl.DataFrame, out: ParseResult) -> pl.DataFrame | None:
    """The cells of the rows that are well formed, by field, with their `line`."""
    if layout.spaced:
        rows = rows.with_columns(col("text").str.replace_all("   ", layout.separator, literal=True))
    given, text = rows.height, as_bytes(rows["text"])
    rows = _well_formed(layout, rows, text, out)
    if rows.is_empty():
        return None
    if rows.height < given:
        text = as_bytes(rows["text"])
    decimal_commas = layout.separator == ";"
    rounded = b"+" in text and times.EXPONENT.encode() in text  # one byte is found far sooner
    try:
        cells = _split(layout, text, as_text=decimal_commas or rounded)
    except pl.exceptions.ComputeError:
        cells = _split(layout, text, as_text=True)
    if decimal_commas:
        cells = _decimal_points(layout.format, cells)
    # A column may serve as two fields.
    by_index = {index: name for name, index in layout.columns}
    cells = cells.hstack(
        [cells[by_index[i]].alias(n) for n, i in layout.columns if by_index[i] != n]
    )
    return cells.rechunk().hstack([rows["line"]])


def _well_formed(
    layout: RowLayout, rows: pl.DataFrame, text: bytes, out: ParseResult
) -> pl.DataFrame:
    """Reject the rows with too few or too many cells, or with quotes that do not close a cell."""
    separator = re.escape(layout.separator) if layout.separator == "|" else layout.separator
    bare = rows["text"]
    if layout.quoted and b'"' in text:
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        closed = bare.str.contains(f"^{cell}(?:{separator}{cell})*$")
        out.reject(rows["line"].filter(~closed), "has a stray or unclosed quote")
        rows = rows.filter(closed)
        if rows.is_empty():
            return rows
        bare = rows["text"].str.replace_all('""', "").str.replace_all('"[^"]*"', "x")
        text = as_bytes(bare)
    width = _widths(bare, text, layout.separator)
    fits = width.is_between(layout.fewest, layout.most)
    if fits.all():
        return rows
    # A spreadsheet pads rows with empty cells.
    bare = bare.str.strip_chars_end(layout.separator + " ")
    filled = _widths(bare, as_bytes(bare), layout.separator)
    fits = (width >= layout.fewest) & (filled <= layout.most)
    wanted = f"the {layout.most} of its header"
    if layout.fewest < layout.most:
        wanted = f"the {layout.fewest} to {layout.most} of a {layout.format.name} row"
    for place, cells in zip(rows["line"].filter(~fits), width.filter(~fits), strict=True):
        out.rejections.append((place, f"has {cells} cells, not {wanted}"))
    return rows.filter(fits)


def _widths(texts: pl.Series, joined: bytes, separator: str) -> pl.Series:
    """The number of cells in each row. Polars takes six times as long to count them."""
    ends = (texts.str.len_bytes().to_numpy() + 1).cumsum(dtype=np.uint64)
    # Each word has a bit for each of 64 bytes, which is set if that byte is a separator.
    bits = np.packbits(np.frombuffer(joined, np.uint8) == ord(separator), bitorder="little")
    words = np.append(bits, np.zeros(8 - len(bits) % 8, np.uint8)).view("<u8")
    through_word = np.bitwise_count(words).cumsum(dtype=np.int32)[ends // 64]
    before_end = through_word - np.bitwise_count(words[ends // 64] >> ends % 64)
    return pl.Series(np.diff(before_end, prepend=0) + 1)


def _split(layout: RowLayout, text: bytes, as_text: bool) -> pl.DataFrame:
    names = {index: name for name, index in layout.columns}
    numbers = (
        [] if as_text else [n for n, dtype in layout.format.dtypes.items() if dtype == pl.Float64]
    )
    columns = (names.get(index, str(index)) for index in range(layout.most))
    schema = {name: pl.Float64 if name in numbers else pl.String for name in columns}
    # The first line settles the width for Polars, whatever the rows hold.
    header = layout.separator.join(schema).encode()
    return pl.read_csv(
        header + b"\n" + text,
        schema=schema,
        columns=sorted(names),
        separator=layout.separator,
        quote_char='"' if layout.quoted else None,
        null_values="-" if layout.format.timed else None,  # looking for it takes time
        truncate_ragged_lines=True,
    )


def _decimal_points(format: Format, cells: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for name in cells.columns:
        kind = format.fields[name]
        if kind.dtype == pl.Float64:
            column = col(name).str.replace(",", ".", literal=True)
            if kind.kind == "whole" or kind is NUMBER:
                # `1.000` may be one or a thousand. With its comma it is no number.
                column = column.str.replace(r"\.([0-9]{3})$", ",${1}")
            columns.append(column)
    return cells.with_columns(columns)
