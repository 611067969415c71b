"""Merge the ordinary traffic and the attacks into batches, in the order in which they end."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from pipeline.records.schema import BENIGN
from pipeline.records.simulator.attacks import Attack, OfficeScene
from pipeline.records.simulator.benign import Piece, Routine
from pipeline.records.simulator.changes import Change, Rollout
from pipeline.records.simulator.frames import as_frame, as_records, uids
from pipeline.records.simulator.noise import chatter, missed_handshakes
from pipeline.records.simulator.office import Office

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
    scenes = {scene.name: scene for scene in (OfficeScene(office, attack) for attack in attacks)}
    rollouts = [Rollout(office, change) for change in changes]
    sources = [_ordinary(office, rollouts)]
    sources += [_benign(office, rollout.pieces(), rollout.name) for rollout in rollouts]
    if office.noise:
        sources.append(_benign(office, chatter(office), "chatter"))
    for scene in scenes.values():
        for nth, (stage, frames) in enumerate(scene.stages()):
            name = f"{scene.name} {nth}" if nth else scene.name
            pieces = ((frame.select(pl.min("ts")).item(), frame) for frame in frames if len(frame))
            sources.append(_frames(office, pieces, name, stage.label))
    return heapq.merge(*sources, key=lambda piece: piece[0])


def in_order(pieces: Iterable[Timed], end: float) -> Iterator[pl.DataFrame]:
    """Batches in the order of the column `end`, with each row's `line`."""
    line = 1
    for batch in _by_end(pieces, end):
        if batch.height:
            yield batch.with_columns(line=pl.int_range(line, line + batch.height))
            line += batch.height


def _by_end(pieces: Iterable[Timed], end: float) -> Iterator[pl.DataFrame]:
    """Hold each connection back until no later piece can have one that ends before it."""
    held = pl.DataFrame()
    for begin, frame in pieces:
        if held.height:
            done = held["end"].search_sorted(begin)
            yield held[:done]
            frame = pl.concat([held[done:], frame], how="diagonal")
        held = frame.sort("end", maintain_order=True)
    if held.height:
        yield held[: held["end"].search_sorted(end)]


def _ordinary(office: Office, rollouts: Sequence[Rollout]) -> Iterator[Timed]:
    ids, noise = office.random("ids", BENIGN), office.random("missed handshakes")
    for begin, rows in takewhile(lambda piece: piece[0] < office.end, Routine(office).pieces()):
        for rollout in rollouts:
            rows = rollout.rerouted(rows)
        frames = [_labelled(office, as_frame(rows), ids, BENIGN)]
        if office.noise:
            missed = as_frame(missed_handshakes(noise, rows))
            frames.append(_labelled(office, missed, noise, BENIGN))
        yield begin, pl.concat(frames)


def _benign(office: Office, pieces: Iterable[Piece], name: str) -> Iterator[Timed]:
    return _frames(office, ((begin, as_frame(rows)) for begin, rows in pieces), name, BENIGN)


def _frames(office: Office, pieces: Iterable[Timed], name: str, label: str) -> Iterator[Timed]:
    ids = office.random("ids", name)
    for begin, frame in takewhile(lambda piece: piece[0] < office.end, pieces):
        yield begin, _labelled(office, frame, ids, label)


def _labelled(
    office: Office, frame: pl.DataFrame, ids: np.random.Generator, label: str
) -> pl.DataFrame:
    frame = frame.with_columns(id=uids(ids, len(frame)), label=pl.lit(label))
    return frame.filter(pl.col("ts") >= office.start)
