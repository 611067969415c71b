"""From the trackers of earlier releases to today's. Columns that are unchanged need nothing."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import RarepathError

_ADDED_BYTES = 20.0  # format 2 added them to a size before taking its logarithm


def tables_of_format_1(
    packed: bytes, hops: int, filter_size: int
) -> Iterator[tuple[str, int, np.dtype[Any], memoryview]]:
    """A tracker's dump or changes: each table's name, rows per shard, type of row, and rows.

    Format 1 held the size of an entity's row, the size of each table's part, and the raw parts.
    """
    entity = [
        ("late", "u1"), ("fan_out", "f4"), ("number", "i8"), ("clock", "f8"), ("dwell", "i8"),
        ("hsmm_version", "i8"), ("episode", "i8"), ("began", "f8"), ("ends", "f8"),
        ("window", "i4", (hops + 1,)), ("surprises", "f4", (hops + 1,)),
        ("filter", "f4", (filter_size,)),
    ]  # fmt: skip
    channel = [
        ("pace", "f4"), ("last", "f8"), ("beat", "f8"), ("lasted", "f8"), ("log_period", "f4"),
        ("rhythm", "f4"),
    ]  # fmt: skip
    habit = [
        ("days", "u1"), ("last", "f8"), ("day_began", "f8"), ("today", "f4"), ("mildest", "f4"),
        ("excused", "f4"),
    ]  # fmt: skip
    tables: list[tuple[str, int, list[Any]]] = [
        ("entities", 1400, entity),
        ("channels", 16_384, channel),
        ("repeats", 2048, [("repeats", "f4"), ("last", "f8")]),
        ("habits", 2048, habit),
    ]
    header = struct.Struct("<5I")
    (entity_size, *sizes), start = header.unpack_from(packed), header.size
    for (name, rows_per_shard, columns), size in zip(tables, sizes, strict=True):
        dtype = np.dtype([("key", "u8"), ("used", "i8"), ("hits", "u1"), *columns], align=True)
        if name == "entities" and dtype.itemsize != entity_size:
            raise RarepathError("the stored entities belong to a model with another number of hops")
        yield name, rows_per_shard, dtype, memoryview(packed)[start : start + size]
        start += size


def columns_of_format_2(table: str, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Today's columns that follow from a stored table of format 1 or 2.

    Uploads and failed probes were summed under other keys, so those sums begin again.
    """
    stored, columns = rows.dtype.names or (), {}
    if table == "entities" and "spread" in stored:
        columns["visited"] = rows["spread"]
    if table == "channels":
        columns["logins"] = rows["pace"]  # it counts only where the connections are short logins
        for name in {"log_sent", "log_received"}.intersection(stored):
            columns[name] = np.log1p(np.maximum(np.exp(rows[name]) - _ADDED_BYTES, 0))
    return columns
