"""Everything that `update` remembers about entities, in the tables that signals declare."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.detector.model.migrations.tables import columns_of_format_2, tables_of_format_1
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import CONTACTS
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking import sequences
from pipeline.detector.tracking.assembly import (
    CONNECTIONS,
    Assembled,
    assemble,
)
from pipeline.detector.tracking.description import Description, with_domains_as_peers
from pipeline.detector.tracking.table import (
    ALL_SHARDS,
    MAX_ROWS,
    MIN_ROWS,
    HashTable,
    Stored,
    row_type,
    stored_tables,
)
from pipeline.errors import RarepathError
from pipeline.keys import Keys, mix
from pipeline.ranking.batch import Policy
from pipeline.ranking.findings import REPORTS
from pipeline.records.kinds import kind_of_batch
from pipeline.relations import Familiarity, Relations
from pipeline.signals import behaviour, states
from pipeline.signals.observations import CHANNELS, ENTITIES, Claimed, Observations, State

FORMAT = 3
_START = struct.Struct("<2I")  # 0, where format 1 had the size of a row; then the format
_HEADER = _START.pack(0, FORMAT)
NOTABLE_BYTES = 100_000  # sent in one row: it may be a piece of an upload, so its channel is kept


class Tracker:
    """Its tables take `table_memory_mb` however many shards it owns, so fewer have more room.

    `dump`, `changes` and `apply` move shards to and from storage.
    """

    def __init__(self, model: Model | DetectorSettings, shards: Sequence[int] = ALL_SHARDS) -> None:
        """Given settings alone, it has no room for the measures of states."""
        declared = [*sequences.TABLES, CONNECTIONS, CONTACTS, REPORTS, *behaviour.TABLES]
        settings, self._shapes = model, (0, 0)
        if isinstance(settings, Model):
            declared += states.tables(settings)
            self._shapes = settings.hops, settings.durations.hsmm.filter_size
            settings = settings.settings
        self._declared = [
            State(name, [c for s in declared if s.table == name for c in s.columns], rows)
            for name, _, rows in declared
            if rows
        ]
        self._memory, self._shards = settings.table_memory_mb << 20, sorted(shards)
        self._tables = {
            name: HashTable(name, columns, rows, self._shards)
            for name, columns, rows in self._scaled()
        }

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
            State(name, columns, min(max(int(rows * scale), MIN_ROWS), MAX_ROWS))
            for name, columns, rows in self._declared
        ]

    def claim(self, table: str, keys: Keys, shards: NDArray[np.uint8]) -> Claimed:
        return self._tables[table].claim(keys, shards)

    def observe(
        self,
        identified: pl.DataFrame,
        relations: Relations,
        policy: Policy,
        ready: bool,
        description: Description | None = None,
    ) -> tuple[Observations, Flags]:
        """Join rows into connections, and move each entity's clock on by its records.

        Also returns which records the user has confirmed as malicious. Until the relations are
        `ready`, nothing counts as new. The records' `description` is made here unless it is given.
        """
        kind, description = kind_of_batch(identified), description or Description.of(identified)
        own = description.observed.copy()
        key, shard, port, peer = (own[name] for name in ("key", "shard", "port", "peer"))
        entities, returned = self._tables[ENTITIES].claim_watching(key, shard)
        # A sensor writes a record when the connection ends, so ends come nearly in order.
        number, clock, elapsed, evicted = sequences.advance_clocks(*entities, returned, own["end"])
        records, client, server = identified, key, key
        joined = Assembled.of_whole_rows(len(key))
        if kind.has_hosts:
            joined = assemble(own | description.assembled, self._tables[CONNECTIONS.table].claim)
            records = policy.zoned(with_domains_as_peers(identified, own["public_lookup"]))
            host = description.keys["host"]
            client = np.where(own["inbound"], peer, host)
            server = np.where(own["inbound"], host, _known_as(description, relations, clock))
        own["unanswered"] = own["unanswered"] & joined.opens
        allowed, malicious = policy.verdicts(records)
        channel = mix(key, port, peer) if kind.has_hosts else key[:0]
        notable = joined.sent >= NOTABLE_BYTES
        channels, returned = self._tables[CHANNELS].claim_watching(channel, shard, notable)
        first, latest, silence, connections, evicted_channels = sequences.count_connections(
            *channels, returned, own["start"], own["end"], joined.opens
        )
        familiar = Familiarity(
            relations.index,
            ready,
            relations.hindsight,
            client,
            server,
            port,
            own["internal"],
            own["start"],
            clock,
        )
        seen = Observations(
            records=records,
            familiar=familiar,
            number=number,
            clock=clock,
            elapsed=elapsed,
            allowed=allowed,
            entities=entities,
            channels=channels,
            first_start=first,
            latest_start=latest,
            silence=silence,
            connections=connections,
            evicted=evicted + evicted_channels,
            claim=self.claim,
            **joined._asdict(),
            **own,
        )
        return seen, malicious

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
                derived = columns_of_format_2 if row_size or format < FORMAT else None
                self._tables[stored.name].apply(stored, derived)


def _known_as(description: Description, relations: Relations, clocks: Floats) -> Keys:
    """The key under which the relations know each peer, which for a name may be its address."""
    own = description.observed
    known, named = own["peer"].copy(), np.flatnonzero(own["has_domain"])
    if len(named):
        addresses = description.keys["address"][named]
        names = np.where(own["unconfirmed"][named], addresses, known[named])
        known[named] = relations.judged_as(names, addresses, clocks[named])
    return known
