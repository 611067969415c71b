"""Everything that `update` remembers about entities, in the tables that signals declare."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags
from pipeline.detector.model.migrations import tables_of_format_1
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import CONTACTS
from pipeline.detector.policy.episodes import EPISODES
from pipeline.detector.policy.port_habits import PORT_HABITS
from pipeline.detector.policy.verdicts import OPENING_SCORES
from pipeline.detector.tracking import sequences
from pipeline.detector.tracking.assembly import CONNECTIONS, Assembled, assemble, sockets
from pipeline.detector.tracking.table import (
    ALL_SHARDS,
    LEAST_ROWS,
    MOST_ROWS,
    HashTable,
    Stored,
    row_type,
    stored_tables,
)
from pipeline.errors import RarepathError
from pipeline.keys import Keys, mix, text_keys
from pipeline.signals.observations import CHANNELS, ENTITIES, Claimed, Observations, Rows, State
from pipeline.signals.registry import SIGNALS

FORMAT = 2
_START = struct.Struct("<2I")  # 0, where format 1 had the size of a row; then the format
_HEADER = _START.pack(0, FORMAT)
NOTABLE_BYTES = 100_000  # sent in one row: it may be a piece of an upload, so its channel is kept


class Tracker:
    """Its tables take `table_memory_mb` however many shards it owns, so fewer have more room.

    `dump`, `changes` and `apply` move shards to and from storage.
    """

    def __init__(self, model: Model, shards: Sequence[int] = ALL_SHARDS) -> None:
        declared = [*sequences.state(model.hops), CONNECTIONS, *EPISODES, *CONTACTS, PORT_HABITS]
        declared.append(OPENING_SCORES)
        declared += (state for signal in SIGNALS.values() for state in signal.state(model))
        self._declared = [
            State(name, [c for s in declared if s.table == name for c in s.columns], rows)
            for name, _, rows in declared
            if rows
        ]
        self._memory, self._shards = model.settings.table_memory_mb << 20, sorted(shards)
        self._tables = {
            name: HashTable(name, columns, rows, self._shards)
            for name, columns, rows in self._scaled()
        }
        self._shapes = model.hops, model.durations.hsmm.filter_size

    def own(self, shards: Sequence[int]) -> None:
        """Forget the other shards, and share the memory out among these."""
        if sorted(shards) != self._shards:
            self._shards = sorted(shards)
            for name, _, rows in self._scaled():
                self._tables[name] = self._tables[name].resized(rows, self._shards)

    def _scaled(self) -> list[State]:
        """The tables keep their declared proportions."""
        a_shard = sum(rows * row_type(columns).itemsize for _, columns, rows in self._declared)
        scale = self._memory / (a_shard * max(len(self._shards), 1))
        return [
            State(name, columns, min(max(int(rows * scale), LEAST_ROWS), MOST_ROWS))
            for name, columns, rows in self._declared
        ]

    def claim(self, table: str, keys: Keys, shards: NDArray[np.uint8]) -> Claimed:
        return self._tables[table].claim(keys, shards)

    def rows(self, table: str) -> Rows:
        return self._tables[table].rows

    def observe(self, model: Model, assigned: pl.DataFrame) -> Observations:
        """Join rows into connections, and move each entity's clock and window on by its records."""
        kind = model.record_kind
        key, shard, state = (assigned[n].to_numpy(writable=True) for n in ("key", "shard", "state"))
        own = {c.name: c.to_numpy(writable=True) for c in assigned.select(**kind.observed)}
        port = kind.port_keys(assigned)
        entities, returned = self._tables[ENTITIES].claim_watching(key, shard)
        # A sensor writes a record when the connection ends, so ends come nearly in order.
        number, clock, elapsed, evicted = sequences.advance_clocks(*entities, returned, own["end"])
        if kind.has_hosts:
            source, destination = text_keys(assigned["src_ip"]), text_keys(assigned["dst_ip"])
            other = np.where(own["inbound"], source, destination)
            client, server = source, destination
            if assigned["domain"].null_count() < len(assigned):
                other, unconfirmed = text_keys(assigned["peer"]), assigned["unconfirmed"]
                named = np.where(unconfirmed.fill_null(False).to_numpy(), destination, other)
                known_as = model.relations.judged_as(named, destination, clock)
                server = np.where(own["inbound"], destination, known_as)
            channel, socket = mix(key, port, other), sockets(assigned, source, destination, port)
            rows = self.claim(CONNECTIONS.table, socket, shard)
            joined = assemble(assigned, rows, own["start"], own["end"])
        else:
            client, server, other, channel = key, key, key, key[:0]
            joined = Assembled.of_whole_rows(len(key))
        own["unanswered"] &= joined.opens
        notable = joined.sent >= NOTABLE_BYTES
        channels, returned = self._tables[CHANNELS].claim_watching(channel, shard, notable)
        latest, silence, connections, evicted_channels = sequences.count_connections(
            *channels, returned, own["start"], own["end"], joined.opens
        )
        window, step = sequences.slide(*entities, state, joined.modelled)
        return Observations(
            key=key,
            port=port,
            clock=clock,
            context=model.rows(state),
            familiar=model.familiarity(client, server, port, clock),
            model=model,
            records=_with_neutral_fragments(assigned, joined.modelled),
            shard=shard,
            state=state,
            number=number,
            step=step,
            window=window,
            elapsed=elapsed,
            peer=mix(key, other),
            entities=entities,
            channels=channels,
            latest_start=latest,
            silence=silence,
            connections=connections,
            evicted=evicted + evicted_channels,
            claim=self.claim,
            **joined._asdict(),
            **own,
        )

    def dump(self, shards: Sequence[int] = ALL_SHARDS) -> bytes:
        return b"".join(self.dump_in_parts(shards))

    def dump_in_parts(self, shards: Sequence[int]) -> Iterator[bytes]:
        yield _HEADER
        yield from (table.dump([shard]) for table in self._tables.values() for shard in shards)

    def changes(self, shards: Sequence[int] = ALL_SHARDS) -> bytes:
        """What has changed in these shards since the last call; empty if nothing has."""
        parts = [table.changes(shards) for table in self._tables.values()]
        return b"".join([_HEADER, *parts]) if any(parts) else b""

    def clear(self, shards: Sequence[int]) -> None:
        for table in self._tables.values():
            table.clear(shards)

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes, of any format. A table that nobody declares is dropped."""
        if not packed:
            return
        row_size, format = _START.unpack_from(packed)
        if not row_size and format > FORMAT:
            raise RarepathError(
                f"the entities are stored in format {format}, and this rarepath reads up to "
                f"{FORMAT}; upgrade rarepath"
            )
        if row_size:
            tables = [Stored(*table) for table in tables_of_format_1(packed, *self._shapes)]
        else:
            tables = list(stored_tables(memoryview(packed)[_START.size :]))
        for stored in tables:
            if stored.name in self._tables:
                self._tables[stored.name].apply(stored)


def _with_neutral_fragments(assigned: pl.DataFrame, modelled: Flags) -> pl.DataFrame:
    """A row that is not modelled is at no distance from anything."""
    if modelled.all():
        return assigned
    neutral = assigned.clone()
    for name in {"distance", "isolation", "unfamiliar"}.intersection(assigned.columns):
        values = pl.Series(name, assigned[name].to_numpy() * modelled)
        neutral.replace_column(assigned.get_column_index(name), values)
    return neutral
