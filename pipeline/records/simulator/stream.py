"""Merge the ordinary traffic and the attacks into batches, in the order in which they end."""

import heapq
import string
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from pipeline.records.schema import BENIGN, FLOW_SCHEMA
from pipeline.records.simulator import addresses
from pipeline.records.simulator.attacks import Attack, Scene
from pipeline.records.simulator.benign import Piece, Routine
from pipeline.records.simulator.connections import (
    PROFILES,
    REJECTED,
    STATES,
    UNANSWERED,
    Rows,
    ends,
)
from pipeline.records.simulator.office import Office

BASE_62 = np.frombuffer((string.digits + string.ascii_letters).encode(), np.uint8)
UID_LENGTH = 18


def simulate(office: Office, attacks: Sequence[Attack] = ()) -> Iterator[pl.DataFrame]:
    """Yield the connections that end during the run, as batches of FLOW_SCHEMA.

    Attacks only add rows, and a longer run only appends them.
    """
    scenes = {scene.name: scene for scene in (Scene(office, attack) for attack in attacks)}
    sources = [_frames(office, Routine(office).pieces(), BENIGN, BENIGN)]
    sources += [_frames(office, s.pieces(), s.name, s.attack.label) for s in scenes.values()]
    return _numbered(_by_end(heapq.merge(*sources, key=lambda piece: piece[0]), office.end))


def _by_end(pieces: Iterable[tuple[float, pl.DataFrame]], end: float) -> Iterator[pl.DataFrame]:
    """Hold each connection back until no later piece can have one that ends before it."""
    held = pl.DataFrame()
    for begin, frame in pieces:
        if held.height:
            done = held["end"].search_sorted(begin)
            yield held[:done]
            frame = pl.concat([held[done:], frame])
        held = frame.sort("end", maintain_order=True)
    if held.height:
        yield held[: held["end"].search_sorted(end)]


def _numbered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    line = 1
    for batch in batches:
        if batch.height:
            lines = pl.int_range(line, line + batch.height)
            yield batch.with_columns(line=lines).select(FLOW_SCHEMA.names())
            line += batch.height


def _frames(
    office: Office, pieces: Iterable[Piece], name: str, label: str
) -> Iterator[tuple[float, pl.DataFrame]]:
    rng = office.random("ids", name)
    for begin, rows in takewhile(lambda piece: piece[0] < office.end, pieces):
        frame = _frame(rows).with_columns(id=_uids(rng, len(rows)), label=pl.lit(label))
        yield begin, frame.filter(pl.col("ts") >= office.start)


def _frame(rows: Rows) -> pl.DataFrame:
    def look_up(values: Sequence[str | None] | pl.Series, index: str) -> pl.Expr:
        return pl.lit(pl.Series(values)).gather(index)

    state = pl.col("state")
    return pl.DataFrame(rows).select(
        "ts",
        "src_port",
        "dst_port",
        pl.col("src_packets", "dst_packets").cast(pl.Int64),
        # Zeek leaves these unset for a lone packet.
        *(pl.when(state != UNANSWERED).then(c) for c in ("duration", "src_bytes", "dst_bytes")),
        end=ends(rows),
        src_ip=look_up(addresses.table(), "src"),
        dst_ip=look_up(addresses.table(), "dst"),
        proto=(proto := look_up([p.proto for p in PROFILES.values()], "profile")),
        # It names a service from the payload, which a TCP connection that never opened lacks.
        service=pl.when((state < REJECTED) | (proto == "udp")).then(
            look_up([p.service for p in PROFILES.values()], "profile")
        ),
        conn_state=pl.when(proto == "icmp").then(pl.lit("OTH")).otherwise(look_up(STATES, "state")),
        src_local=pl.col("src") % addresses.IPV6 < addresses.OUTSIDE,
        dst_local=pl.col("dst") % addresses.IPV6 < addresses.OUTSIDE,
        sensor=pl.lit("zeek"),
    )


def _uids(rng: np.random.Generator, count: int) -> pl.Series:
    """Like Zeek's, these are unique by chance: each holds 101 random bits."""
    letters = BASE_62[rng.integers(len(BASE_62), size=(count, UID_LENGTH), dtype=np.uint8)]
    letters[:, 0] = ord("C")
    return pl.Series(letters.view(f"S{UID_LENGTH}").ravel(), dtype=pl.Binary).cast(pl.String)
