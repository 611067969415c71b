"""Everything that `update` remembers about entities, in the tables that signals declare."""

import struct
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.detector.model.migrations import tables_of_format_1
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import CONTACTS
from pipeline.detector.policy.episodes import EPISODES
from pipeline.detector.policy.port_habits import PORT_HABITS
from pipeline.detector.tracking import sequences
from pipeline.detector.tracking.assembly import CONNECTIONS, Assembled, assemble
from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.table import HashTable, read_header
from pipeline.errors import RarepathError
from pipeline.keys import Keys, mix, text_keys
from pipeline.signals.observations import CHANNELS, ENTITIES, Claimed, Observations, Rows
from pipeline.signals.registry import SIGNALS

FORMAT = 2
_START = struct.Struct("<2I")  # 0, where format 1 had the size of a row; then the format
_SIZES = struct.Struct("<2I")  # the bytes of one table's header and rows, which follow


class Tracker:
    """Its memory is fixed. `dump`, `changes` and `apply` move shards to and from storage."""

    def __init__(self, model: Model) -> None:
        declared = [*sequences.state(model.hops), CONNECTIONS, *EPISODES, *CONTACTS, PORT_HABITS]
        declared += (state for signal in SIGNALS.values() for state in signal.state(model))
        self._tables = {
            name: HashTable(name, [c for s in declared if s.table == name for c in s.columns], rows)
            for name, _, rows in declared
            if rows
        }
        self._shapes = model.hops, model.durations.hsmm.filter_size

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
        entities = self.claim(ENTITIES, key, shard)
        # A sensor writes a record when the connection ends, so ends come nearly in order.
        number, clock, elapsed = sequences.advance_clocks(*entities, own["end"])
        if kind.has_hosts:
            hosts = assigned["dst_ip"].zip_with(pl.Series(own["inbound"]), assigned["src_ip"])
            host, other = text_keys(hosts), text_keys(assigned["peer"])
            channel = mix(key, port, other)
            address = other
            if assigned["domain"].null_count() < len(assigned):
                named = assigned["domain"].is_not_null()
                address = text_keys(assigned["dst_ip"].zip_with(named, assigned["peer"]))
            socket = mix(key, port, address, assigned["src_port"].fill_null(-1).to_numpy())
            rows = self.claim(CONNECTIONS.table, socket, shard)
            joined = assemble(assigned, rows, own["start"], own["end"])
        else:
            host, other, address, channel = key, key, key, key[:0]
            joined = Assembled.of_whole_rows(len(key))
        own["unanswered"] &= joined.opens
        channels = self.claim(CHANNELS, channel, shard)
        silence, connections = sequences.count_connections(*channels, own["start"], joined.opens)
        known_as = other
        if address is not other:
            unconfirmed = assigned["unconfirmed"].fill_null(False).to_numpy()
            known_as = model.relations.judged_as(
                np.where(unconfirmed, address, other), address, clock
            )
        client, server = np.where(own["inbound"], (other, host), (host, known_as))
        return Observations(
            key=key,
            port=port,
            clock=clock,
            context=model.rows(state),
            familiar=model.familiarity(client, server, port, clock),
            model=model,
            records=assigned,
            shard=shard,
            state=state,
            number=number,
            window=sequences.slide(entities.rows["window"], entities.slots, entities.fresh, state),
            elapsed=elapsed,
            peer=mix(key, other),
            entities=entities,
            channels=channels,
            silence=silence,
            connections=connections,
            claim=self.claim,
            **joined._asdict(),
            **own,
        )

    def dump(self, shards: range = range(SHARDS)) -> bytes:
        return self._pack([table.dump(shards) for table in self._tables.values()])

    def changes(self, shards: range = range(SHARDS)) -> bytes:
        """What has changed in these shards since the last call; empty if nothing has."""
        parts = [table.changes(shards) for table in self._tables.values()]
        return self._pack(parts) if any(parts) else b""

    def clear(self, shards: range) -> None:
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
        stored = tables_of_format_1(packed, *self._shapes) if row_size else _unpack(packed)
        for name, rows_per_shard, dtype, rows in stored:
            if name in self._tables:
                self._tables[name].apply(rows, dtype, rows_per_shard)

    def _pack(self, parts: list[bytes]) -> bytes:
        pieces = [_START.pack(0, FORMAT)]
        for table, rows in zip(self._tables.values(), parts, strict=True):
            if rows:
                pieces += _SIZES.pack(len(table.header), len(rows)), table.header, rows
        return b"".join(pieces)


def _unpack(packed: bytes) -> Iterator[tuple[str, int, np.dtype[np.void], memoryview]]:
    end = _START.size
    while end < len(packed):
        header_size, rows_size = _SIZES.unpack_from(packed, end)
        start = end + _SIZES.size + header_size
        end = start + rows_size
        yield *read_header(packed[start - header_size : start]), memoryview(packed)[start:end]
