"""Many JSON records that are alike, decoded straight into columns.

What the keys mean is worked out from the records' outline, in the same way as for one record.
Polars then decodes only the fields. Wherever its cells could differ from those that `cells` makes
of decoded records, the records are left to be decoded one by one.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from pipeline.arrays import Integers
from pipeline.records.formats.format import Format
from pipeline.records.joined import as_bytes
from pipeline.records.outlines import outlines_of

MIN_TEXTS = 2000  # Fewer records are decoded sooner one by one.
MIN_ALIKE = 500  # So is a group of fewer than this.
_RECORDS_PER_OUTLINE = 50  # Looking at an outline takes about as long as decoding so many saves.
# Outlines are examined only if the commonest ones cover this share of the records.
_MIN_COMMON_SHARE = 0.1
_TEXTS = pl.List(pl.String)

Kind = Format | str  # a format, or what records are skipped as
# The kind of a decoded record and its cells by field, or None if it may wrap other records.
Judge = Callable[[Any], tuple[Kind, Mapping[str, Any]] | None]


class _Leaf(NamedTuple):
    """Stands in an outline for a value that is no object."""

    path: tuple[str, ...]
    value: Any


class _Source(NamedTuple):
    path: tuple[str, ...]
    dtype: Any  # in which Polars decodes the value


class _Outline(NamedTuple):
    number: int
    record: dict[str, Any]
    kind: Kind
    sources: dict[str, _Source]  # where each field that is not null lies


@dataclass
class _Group:
    """Outlines whose records can all be decoded with the schema of the first."""

    first: _Outline
    numbers: list[int] = field(default_factory=list)

    def takes(self, other: _Outline) -> bool:
        own = self.first.sources
        return (
            other.kind == self.first.kind
            and all(own.get(name) == source for name, source in other.sources.items())
            and all(_is_unset(other.record, own[name].path) for name in own.keys() - other.sources)
        )


def decode_alike(
    texts: pl.Series, judge: Judge
) -> Iterator[tuple[Kind, Integers, list[pl.Series]]]:
    """For each large group of sound records: their kind, their rising indices and their cells."""
    numbered = outlines_of(texts).to_frame().with_row_index()
    outlines, indices = numbered.group_by("outline", maintain_order=True).agg("index")
    counts = indices.list.len().to_numpy().astype(np.int64)
    common = np.argsort(-counts, kind="stable")[: max(len(texts) // _RECORDS_PER_OUTLINE, 1)]
    if counts[common].sum() < _MIN_COMMON_SHARE * len(texts):
        return
    examined = (_examined(number, outlines[number], judge) for number in sorted(common.tolist()))
    for group in _grouped([outline for outline in examined if outline]):
        rows = np.sort(np.concatenate([indices[number].to_numpy() for number in group.numbers]))
        if len(rows) >= MIN_ALIKE:
            lines = as_bytes(texts.gather(rows))
            if (cells := _decoded(lines, group.first)) is not None:
                yield group.first.kind, rows.astype(np.int64), cells


def _examined(number: int, text: str, judge: Judge) -> _Outline | None:
    try:
        record = orjson.loads(text)
        # Of a key that is there twice, Polars takes the first value and orjson the last.
        if orjson.dumps(record).count(b'"') != text.count('"'):
            return None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    if (judged := judge(_marked(record, ()))) is None:
        return None
    kind, cells = judged
    sources = {}
    for name, cell in cells.items():
        if type(cell) is dict:
            return None
        if cell is not None and cell.value is not None and isinstance(kind, Format):
            sources[name] = _Source(cell.path, _dtype(cell.value, kind, name))
    one_type_each = len(set(sources.values())) == len({source.path for source in sources.values()})
    if not one_type_each or any(source.dtype is None for source in sources.values()):
        return None
    return _Outline(number, record, kind, sources)


def _marked(value: Any, path: tuple[str, ...]) -> Any:
    if type(value) is dict:
        return {key: _marked(inner, (*path, key)) for key, inner in value.items()}
    return _Leaf(path, value)


def _dtype(value: Any, format: Format, name: str) -> Any:
    """The type in which to decode a field that has such a value, or None if there is none."""
    wanted, key = format.dtypes[name], format.listed.get(name)
    if type(value) is str:
        return pl.String
    if wanted is pl.Float64:
        return wanted if type(value) in (int, float) else None
    if wanted is pl.Boolean:
        return wanted if type(value) is bool else None
    if type(value) is not list:
        return pl.Int64 if type(value) is int else None
    if all(type(item) is str for item in value):
        return _TEXTS
    if key and all(type(item) is dict and type(item.get(key, "")) is str for item in value):
        return pl.List(pl.Struct({key: pl.String}))
    return None


def _is_unset(value: Any, path: tuple[str, ...]) -> bool:
    for key in path:
        if type(value) is not dict:
            break
        value = value.get(key)
    return value is None


def _grouped(outlines: list[_Outline]) -> list[_Group]:
    """Sensors leave out unset fields, so most outlines of a log fit into its fullest one."""
    groups: list[_Group] = []
    for outline in sorted(outlines, key=lambda outline: -len(outline.sources)):
        group = next((group for group in groups if group.takes(outline)), None)
        if group is None:
            groups.append(group := _Group(outline))
        group.numbers.append(outline.number)
    return groups


def _decoded(lines: bytes, outline: _Outline) -> list[pl.Series] | None:
    """The cells of these records, or None if one has a number that JSON does not allow."""
    schema: dict[str, Any] = {}
    for (*branches, key), dtype in outline.sources.values():
        inner = schema
        for branch in branches:
            inner = inner.setdefault(branch, {})
        inner[key] = dtype
    try:
        # Records that are skipped have no fields, but broken ones among them must be rejected.
        table = pl.read_ndjson(lines, schema=_typed(schema) or {"\0": pl.String})
    except pl.exceptions.PolarsError:
        return None
    return [_cells(table, source).alias(name) for name, source in outline.sources.items()]


def _typed(schema: dict[str, Any]) -> dict[str, Any]:
    return {
        key: pl.Struct(_typed(inner)) if type(inner) is dict else inner
        for key, inner in schema.items()
    }


def _cells(table: pl.DataFrame, source: _Source) -> pl.Series:
    cells = table.get_column(source.path[0])
    for key in source.path[1:]:
        cells = cells.struct.unnest().get_column(key)
    if not isinstance(source.dtype, pl.List):
        return cells.cast(pl.String) if source.dtype is pl.Int64 else cells
    texts = cells if source.dtype is _TEXTS else cells.list.eval(pl.element().struct[0])
    return texts.list.join(",")
