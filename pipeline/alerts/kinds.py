"""The kinds of activity, which kind a record shows, and which are hostile in themselves."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.records.ports import LOGINS
from pipeline.signals import pace, registry
from pipeline.signals.activity import MOSTLY, Activity, Kind
from pipeline.signals.registry import SIGNALS

# No signal has it. Its records are not flagged: they show that a host took up a new service.
CHANGE = Kind("change", 90, lambda activity: activity.connections)
KINDS = registry.KINDS | {CHANGE.name: CHANGE}
KIND_NAMES = tuple(KINDS)
SPECIFIC = tuple(name for name, kind in KINDS.items() if kind.specific)

# A new application also beacons, keeps connections open, and is busy. It does none of these.
ATTACK_KINDS = ("scan", "lateral", "dns_tunnel")
FLOOD_PACE = pace.FLOOD_RATE * pace.FADING_SECONDS


def record_kinds(records: pl.DataFrame) -> NDArray[np.uint8]:
    """Places in KIND_NAMES, by each record's `cause`."""
    causes = records["cause"]
    names = cast(pl.Enum, causes.dtype).categories.to_list()
    kinds = np.array([KIND_NAMES.index(SIGNALS[name].kind.name) for name in names], np.uint8)
    return kinds.take(causes.to_physical().to_numpy())


def with_kinds(records: pl.DataFrame) -> pl.DataFrame:
    """Add each record's `kind` by name, as the allow-list reads it."""
    records = records.with_columns(kind=pl.Series(KIND_NAMES).gather(record_kinds(records)))
    if "direction" not in records:
        return records
    # Until the evidence for a scan or a sweep has built up, its probes are merely odd.
    probe = ~pl.col("kind").is_in(SPECIFIC) & cast(pl.Expr, KINDS["scan"].early)
    return records.with_columns(kind=pl.when(probe).then(pl.lit("scan")).otherwise("kind"))


def with_own_peers(flows: pl.DataFrame) -> pl.DataFrame:
    """Change the `peer` of flows whose `cause` has its own, as a DNS tunnel has its domain."""
    for name, signal in SIGNALS.items():
        if (column := signal.kind.peer) and flows[column].null_count() < len(flows):
            own = pl.when(pl.col("cause") == name).then(column)
            flows = flows.with_columns(peer=pl.coalesce(own, "peer"))
    return flows


def is_attack(activity: Activity) -> bool:
    """Whether it is an attack however many hosts do it."""
    if activity.kind == "burst":
        failing = activity.failed >= MOSTLY * activity.records
        login = activity.peak["proto"] == "tcp" and activity.peak["dst_port"] in LOGINS
        return failing or login or activity.highest["pace"] >= FLOOD_PACE
    if activity.kind == "upload":
        return bool(activity.peak["direction"] == "outbound")
    return activity.kind in ATTACK_KINDS


def shows_attack() -> pl.Expr:
    """The same for single flows, with their `kind`, `login` and `unanswered`."""
    kind = pl.col("kind")
    rough = pl.col("login") | pl.col("unanswered") | (pl.col("pace") >= FLOOD_PACE)
    return (
        kind.is_in([KIND_NAMES.index(name) for name in ATTACK_KINDS])
        | ((kind == KIND_NAMES.index("burst")) & rough)
        | ((kind == KIND_NAMES.index("upload")) & (pl.col("direction") == "outbound"))
    )
