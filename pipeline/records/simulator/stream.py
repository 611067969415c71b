"""Merge the ordinary traffic and the attacks into batches, in the order in which they end."""

import heapq
import string
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from pipeline.records.schema import BENIGN, FLOW_SCHEMA, completed
from pipeline.records.simulator import addresses
from pipeline.records.simulator.attacks import Attack, Scene
from pipeline.records.simulator.benign import Piece, Routine
from pipeline.records.simulator.changes import Change, Rollout
from pipeline.records.simulator.connections import (
    PROFILES,
    REJECTED,
    STATES,
    UNANSWERED,
    Rows,
    ends,
)
from pipeline.records.simulator.noise import chatter, missed_handshakes
from pipeline.records.simulator.office import Office

BASE_62 = np.frombuffer((string.digits + string.ascii_letters).encode(), np.uint8)
UID_LENGTH = 18

Timed = tuple[float, pl.DataFrame]  # a time, and rows none of which starts before it


def simulate(
    office: Office, attacks: Sequence[Attack] = (), changes: Sequence[Change] = ()
) -> Iterator[pl.DataFrame]:
    """Yield the connections that end during the run, as batches of FLOW_SCHEMA.

    Attacks only add rows, and a longer run only appends them.
    """
    batches = in_order(connections(office, attacks, changes), office.end)
    midstream = (pl.col("proto") == "tcp") & (pl.col("conn_state") == "OTH")
    return (as_records(batch.with_columns(midstream=midstream)) for batch in batches)


def connections(
    office: Office, attacks: Sequence[Attack], changes: Sequence[Change]
) -> Iterator[Timed]:
    """Every connection that starts during the run."""
    scenes = {scene.name: scene for scene in (Scene(office, attack) for attack in attacks)}
    rollouts = [Rollout(office, change) for change in changes]
    sources = [_ordinary(office, rollouts)]
    sources += [_frames(office, rollout.pieces(), rollout.name, BENIGN) for rollout in rollouts]
    if office.noise:
        sources.append(_frames(office, chatter(office), "chatter", BENIGN))
    for scene in scenes.values():
        for nth, (stage, pieces) in enumerate(scene.stages()):
            name = f"{scene.name} {nth}" if nth else scene.name
            sources.append(_frames(office, pieces, name, stage.label))
    return heapq.merge(*sources, key=lambda piece: piece[0])


def in_order(pieces: Iterable[Timed], end: float) -> Iterator[pl.DataFrame]:
    """Batches in the order of the column `end`, with each row's `line`."""
    line = 1
    for batch in _by_end(pieces, end):
        if batch.height:
            yield batch.with_columns(line=pl.int_range(line, line + batch.height))
            line += batch.height


def as_records(batch: pl.DataFrame) -> pl.DataFrame:
    """The columns of FLOW_SCHEMA, with their defaults where the sensor does not fill them."""
    return completed(batch).select(pl.col(name).cast(dtype) for name, dtype in FLOW_SCHEMA.items())


def _by_end(pieces: Iterable[Timed], end: float) -> Iterator[pl.DataFrame]:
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


def _ordinary(office: Office, rollouts: Sequence[Rollout]) -> Iterator[Timed]:
    ids, noise = office.random("ids", BENIGN), office.random("missed handshakes")
    for begin, rows in takewhile(lambda piece: piece[0] < office.end, Routine(office).pieces()):
        for rollout in rollouts:
            rows = rollout.rerouted(rows)
        frames = [_labelled(office, rows, ids, BENIGN)]
        if office.noise:
            frames.append(_labelled(office, missed_handshakes(noise, rows), noise, BENIGN))
        yield begin, pl.concat(frames)


def _frames(office: Office, pieces: Iterable[Piece], name: str, label: str) -> Iterator[Timed]:
    ids = office.random("ids", name)
    for begin, rows in takewhile(lambda piece: piece[0] < office.end, pieces):
        yield begin, _labelled(office, rows, ids, label)


def _labelled(office: Office, rows: Rows, ids: np.random.Generator, label: str) -> pl.DataFrame:
    frame = _frame(rows).with_columns(id=_uids(ids, len(rows)), label=pl.lit(label))
    return frame.filter(pl.col("ts") >= office.start)


def _frame(rows: Rows) -> pl.DataFrame:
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
        proto=(proto := look_up([p.proto for p in PROFILES.values()], "profile")),
        # It names a service from the payload, which a TCP connection that never opened lacks.
        service=pl.when((state < REJECTED) | (proto == "udp")).then(
            look_up([p.service for p in PROFILES.values()], "profile")
        ),
        conn_state=pl.when(proto == "icmp").then(pl.lit("OTH")).otherwise(look_up(STATES, "state")),
        src_local=addresses.is_inside(rows["src"]),
        dst_local=addresses.is_inside(rows["dst"]),
        sensor=pl.lit("zeek"),
    )


def _uids(rng: np.random.Generator, count: int) -> pl.Series:
    """Like Zeek's, these are unique by chance: each holds 101 random bits."""
    letters = BASE_62[rng.integers(len(BASE_62), size=(count, UID_LENGTH), dtype=np.uint8)]
    letters[:, 0] = ord("C")
    return pl.Series(letters.view(f"S{UID_LENGTH}").ravel(), dtype=pl.Binary).cast(pl.String)
