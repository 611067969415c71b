"""Delimited rows, turned into columns of cells."""

import re
from dataclasses import dataclass

import polars as pl
from polars import col

from pipeline.records.convert import Haul, convert
from pipeline.records.formats import Format


@dataclass(frozen=True)
class Layout:
    """Where the fields of a format stand in a row."""

    format: Format
    columns: tuple[tuple[str, int], ...]  # a field and its index
    separator: str
    fewest: int  # cells in a row
    most: int
    quoted: bool = True  # Zeek's own logs quote nothing
    spaced: bool = False  # IoT-23 parts its last columns with three spaces


def read_rows(layout: Layout, rows: pl.DataFrame, haul: Haul) -> None:
    """Add to `haul` the records in `rows`, which has the columns `line` and `text`."""
    if layout.spaced:
        rows = rows.with_columns(col("text").str.replace_all("   ", layout.separator, literal=True))
    rows = _well_formed(layout, rows, haul)
    if rows.is_empty():
        return
    text = rows["text"].str.join("\n").cast(pl.Binary).item()
    as_text = layout.separator == ";"  # which goes with decimal commas
    try:
        cells = _split(layout, text, as_text)
    except pl.exceptions.ComputeError:
        cells = _split(layout, text, as_text=True)
    if as_text:
        cells = _decimal_points(layout.format, cells)
    convert(layout.format, cells.hstack([rows["line"]]), haul)


def _well_formed(layout: Layout, rows: pl.DataFrame, haul: Haul) -> pl.DataFrame:
    """Reject the rows with too few or too many cells, or with quotes that do not close a cell."""
    separator = re.escape(layout.separator) if layout.separator == "|" else layout.separator
    bare = rows["text"]
    if layout.quoted and bare.str.contains('"', literal=True).any():
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        closed = bare.str.contains(f"^{cell}(?:{separator}{cell})*$")
        haul.reject(rows["line"].filter(~closed), "has a stray or unclosed quote")
        rows = rows.filter(closed)
        bare = rows["text"].str.replace_all('""', "").str.replace_all('"[^"]*"', "x")
    width = bare.str.count_matches(layout.separator, literal=True) + 1
    fits = width.is_between(layout.fewest, layout.most)
    if fits.all():
        return rows
    # A spreadsheet pads rows with empty cells.
    filled = bare.str.strip_chars_end(layout.separator + " ")
    filled = filled.str.count_matches(layout.separator, literal=True) + 1
    fits = (width >= layout.fewest) & (filled <= layout.most)
    wanted = layout.most if layout.fewest == layout.most else f"{layout.fewest} to {layout.most}"
    for place, cells in zip(rows["line"].filter(~fits), width.filter(~fits), strict=True):
        haul.rejections.append((place, f"has {cells} cells where {wanted} are expected"))
    return rows.filter(fits)


def _split(layout: Layout, text: bytes, as_text: bool) -> pl.DataFrame:
    names = {index: name for name, index in layout.columns}
    dtypes = {name: dtype for name, dtype in layout.format.dtypes.items() if dtype == pl.Float64}
    schema = {
        names.get(index, str(index)): pl.String if as_text else dtypes.get(name, pl.String)
        for index in range(layout.most)
        for name in [names.get(index, "")]
    }
    # The first line settles the width for Polars, whatever the rows hold.
    header = layout.separator.join(schema).encode()
    return pl.read_csv(
        header + b"\n" + text,
        schema=schema,
        columns=sorted(names),
        separator=layout.separator,
        quote_char='"' if layout.quoted else None,
        null_values=None if layout.format.name == "kdd" else "-",
        truncate_ragged_lines=True,
    )


def _decimal_points(format: Format, cells: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for name in cells.columns:
        kind = format.fields[name]
        if kind.dtype == pl.Float64:
            column = col(name).str.replace(",", ".", literal=True)
            if kind.kind == "whole":
                # `1.000` may be one or a thousand. With its comma it is no number.
                column = column.str.replace(r"\.([0-9]{3})$", ",${1}")
            columns.append(column)
    return cells.with_columns(columns)
