"""Drawn connections as frames of records."""

import string
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from pipeline.records.schema import FLOW_SCHEMA, completed
from pipeline.records.simulator import addresses
from pipeline.records.simulator.connections import (
    PROFILES,
    REJECTED,
    STATES,
    UNANSWERED,
    Profile,
    Rows,
    ends,
)

BASE_62 = np.frombuffer((string.digits + string.ascii_letters).encode(), np.uint8)
UID_LENGTH = 18


def as_frame(rows: Rows, profiles: Collection[Profile] = PROFILES.values()) -> pl.DataFrame:
    """The rows as Zeek would log them, with their `end`. A row's `profile` is among `profiles`."""

    def look_up(values: Sequence[str | None] | pl.Series, index: str) -> pl.Expr:
        return pl.lit(pl.Series(values)).gather(index)

    state = pl.col("state")
    lone = (state == UNANSWERED) & (pl.col("src_packets") == 1)
    return pl.DataFrame(rows).select(
        "ts",
        "src_port",
        "dst_port",
        pl.col("src_packets", "dst_packets").cast(pl.Int64),
        # Zeek leaves these unset for a lone packet.
        *(pl.when(~lone).then(c) for c in ("duration", "src_bytes", "dst_bytes")),
        end=ends(rows),
        src_ip=look_up(addresses.table(), "src"),
        dst_ip=look_up(addresses.table(), "dst"),
        proto=(proto := look_up([p.proto for p in profiles], "profile")),
        # It names a service from the payload, which a TCP connection that never opened lacks.
        service=pl.when((state < REJECTED) | (proto == "udp")).then(
            look_up([p.service for p in profiles], "profile")
        ),
        conn_state=pl.when(proto == "icmp").then(pl.lit("OTH")).otherwise(look_up(STATES, "state")),
        src_local=addresses.is_inside(rows["src"]),
        dst_local=addresses.is_inside(rows["dst"]),
        sensor=pl.lit("zeek"),
    )


def as_records(batch: pl.DataFrame) -> pl.DataFrame:
    """The columns of FLOW_SCHEMA, with their defaults where the sensor does not fill them."""
    return completed(batch).select(pl.col(name).cast(dtype) for name, dtype in FLOW_SCHEMA.items())


def uids(rng: np.random.Generator, count: int) -> pl.Series:
    """Like Zeek's, these are unique by chance: each holds 101 random bits."""
    letters = BASE_62[rng.integers(len(BASE_62), size=(count, UID_LENGTH), dtype=np.uint8)]
    letters[:, 0] = ord("C")
    return pl.Series(letters.view(f"S{UID_LENGTH}").ravel(), dtype=pl.Binary).cast(pl.String)
