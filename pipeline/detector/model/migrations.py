"""How what earlier releases stored becomes today's format. A released step never changes.

A new signal, a new field with a default and a new column of a table need no step.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from pipeline.errors import RarepathError

Content = dict[str, Any]  # a decoded model or checkpoint, before it is validated


def migrated(content: Content, format: int) -> Content:
    for step in _STEPS[format - 1 :]:
        step(content)
    return content


def _baselines_by_signal(content: Content) -> None:
    """Format 1 held all baselines in one `norms`, and a finding's host only in its entity."""
    model = content.get("model", content)
    norms = model.pop("norms")
    limits = norms["limits"]
    ceilings = {name: {"values": values} for name, values in norms["ceilings"].items()}
    signals = {
        **{name: {"ceilings": ceilings[name]} for name in ("unfamiliar", "dwell", "pace")},
        "order": {"level": limits["order"]},
        "repeats": {"ceiling": limits["repeats"]},
        "fan_out": {"ceilings": ceilings["fan_out"], "inbound_ceiling": limits["fan_in"]},
        "rhythm": {"port_periods": norms["port_periods"]},
        "volume": {"ceilings": ceilings["sent"]},
    }
    model["baseline"] = {"support": norms["support"], "signals": signals}
    for finding in model["findings"] if model["encoding"]["sensor"] != "kdd" else ():
        finding["host"], _, side = finding["entity"].rpartition(" ")
        finding["inbound"] = side == "in"


def _thresholds_by_signal(content: Content) -> None:
    """Format 1 had one threshold on a sum, which was mostly novelty, 2.5 times as strong."""
    calibration = content.get("model", content)["calibration"]
    calibration["signal_peaks"] = {"novelty": calibration["peaks"].pop("default") / 2.5}
    calibration["recent"] = {"novelty": calibration["recent"]}
    if (peaks := content.get("notes", {}).get("peaks")) is not None:
        content["notes"]["peaks"] = _scaled(peaks).select("key", "cause", "spell", "peak")
    if position := content.get("position"):
        samples = position["round"]["samples"]
        position["round"]["samples"] = [_scaled(s).with_columns(contact=False) for s in samples]


def _scaled(peaks: pl.DataFrame) -> pl.DataFrame:
    return peaks.with_columns(pl.col("peak") / 2.5, cause=pl.lit("novelty"))


def _relations_to_gather(content: Content) -> None:
    """Format 1 knew no relations, so they are gathered for a day before any is judged new."""
    model = content.get("model", content)
    model["relations"] = {"baseline_until": model["age"] + 86_400.0}


def _count_of_trimmed(content: Content) -> None:
    """Format 1 had only the findings."""
    model = content.get("model", content)
    model["trimmed"] = sum(f["records"] for f in model["findings"] if f["kind"] != "beacon")


def _stale_if_one_way(content: Content) -> None:
    """Format 1 took each one-way flow for a connection, so none of its states has a reply."""
    model = content.get("model", content)
    replies = model["contexts"]["means"][:, [2, 4]]  # dst_bytes and dst_packets
    model["stale_states"] = model["encoding"]["sensor"] not in ("kdd", "zeek") and not replies.any()


def _from_format_1(content: Content) -> None:
    _count_of_trimmed(content)
    _baselines_by_signal(content)
    _thresholds_by_signal(content)
    _relations_to_gather(content)
    _stale_if_one_way(content)


_STEPS: list[Callable[[Content], None]] = [_from_format_1]  # from format 1 on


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
