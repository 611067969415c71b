"""Joining sightings to flows, and keeping what they said from one batch or run to the next."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from numpy.typing import ArrayLike

from pipeline.arrays import Integers
from pipeline.columns import compacted
from pipeline.errors import RarepathError
from pipeline.identity.devices import Devices
from pipeline.identity.domains import queried_domain
from pipeline.identity.ends import Holdings
from pipeline.identity.names import migrations
from pipeline.identity.names.events import with_server_names
from pipeline.identity.names.progress import Progress
from pipeline.identity.names.questions import settled
from pipeline.identity.names.table import Table
from pipeline.lookup import distinct_texts
from pipeline.records.schema import (
    FLOW_SCHEMA,
    LOOKUP,
    NO_FLOWS,
    NO_SIGHTINGS,
    completed,
)

# A line of JSON, then the rows of the table. Format 1 was JSON alone, and had no number.
FORMAT = 2
TABLE_ROWS = 2**19  # of 48 bytes each


class Names:
    """What the logs have said of names, in bounded memory. Where batches are cut changes nothing.

    `share` is the part of all clients that it serves.
    """

    def __init__(
        self, home_net: Sequence[str] = (), *, share: float = 1.0, devices: Devices | None = None
    ) -> None:
        self.home_net = home_net
        self.devices, self.progress = devices or Devices(), Progress()
        self._holdings = Holdings(self.devices)
        self._table = Table(int(TABLE_ROWS * share))
        # DNS queries that wait for their responses.
        self._questions = self._stored_questions = NO_SIGHTINGS

    @classmethod
    def loaded(cls, packed: bytes, home_net: Sequence[str] = ()) -> Self:
        """Restore a `dump`, such as a checkpoint's `names`."""
        names = cls(home_net)
        names.apply(packed)
        return names

    def is_empty(self) -> bool:
        return not (self._table.writes or self.devices.entries.buckets or len(self._questions))

    def join(
        self, flows: pl.DataFrame, sightings: pl.DataFrame | None = None, before: ArrayLike = 0
    ) -> pl.DataFrame:
        """The flows with their names and devices, and among them a row for each lookup.

        Each sighting is taken in just `before` the flow at that place, which must not fall. A flow
        keeps the names that it came with.
        """
        return join_shares([self.share(flows, sightings, before)])

    def share(
        self, flows: pl.DataFrame, sightings: pl.DataFrame | None = None, before: ArrayLike = 0
    ) -> "Share":
        """The first half of `join`, which gives the devices. `join_shares` must follow."""
        sightings = NO_SIGHTINGS if sightings is None else sightings
        places = np.broadcast_to(before, len(sightings)).astype(np.int64)
        flows, sightings = self._holdings.join(flows, sightings, places, self.home_net)
        sightings, places, self._questions = settled(self._questions, flows, sightings, places)
        return Share(self, self._table, flows, sightings, places)

    def unanswered(self) -> pl.DataFrame:
        """At the end of the input: the rows of the queries that still wait for a response."""
        waiting, self._questions = self._questions, NO_SIGHTINGS
        return _as_records(waiting)[FLOW_SCHEMA.names()] if len(waiting) else NO_FLOWS

    def dump(self, *, all_taken: bool = True) -> bytes:
        """All that is known, as bytes.

        Names are read ahead of the flows. So unless the run has used all that it read, the next
        one reads the same sightings again.
        """
        questions = self._questions if all_taken else self._stored_questions
        progress = self.progress.dump(all_taken=all_taken)
        return self._packed(*self._table.dump(), self.devices.entries.buckets, questions, progress)

    def changes(self) -> bytes:
        """What has changed since the last call; empty if nothing has."""
        changed, self.devices.entries.changed = self.devices.entries.changed, set()
        rows, texts = self._table.changes()
        if not (rows or changed) and self._questions.equals(self._stored_questions):
            return b""
        self._stored_questions = self._questions
        return self._packed(rows, texts, changed, self._questions, {})

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or the changes that followed one."""
        if not packed:
            return
        line, _, rows = packed.partition(b"\n")
        header = orjson.loads(line)
        if "format" not in header:
            sightings = migrations.stored_sightings(header)
            places = np.zeros(len(sightings), np.int64)
            with_server_names([self._table], places, NO_FLOWS, sightings, places, self.home_net)
            migrations.adopt_leases(header, self.devices)
            self.progress.apply({"logs": migrations.stored_logs(header)})
            return
        if header["format"] > FORMAT:
            raise RarepathError("the stored names come from a newer rarepath: upgrade this one")
        self._table.apply(rows, header["texts"], header["rows"], header["writes"])
        self.devices.entries.buckets.update(header["devices"])
        self._holdings = Holdings(self.devices)
        self.progress.apply(header["progress"])
        questions = b64decode(header["questions"])
        self._questions = pl.read_ipc_stream(questions) if questions else NO_SIGHTINGS
        self._stored_questions = self._questions

    def _packed(
        self,
        rows: bytes,
        texts: list[str],
        buckets: Iterable[str],
        questions: pl.DataFrame,
        progress: dict[str, Any],
    ) -> bytes:
        waiting = compacted(questions).write_ipc_stream(None).getvalue() if len(questions) else b""
        header = {
            "format": FORMAT,
            "rows": self._table.size,
            "writes": self._table.writes,
            "texts": texts,
            "devices": {name: self.devices.entries.buckets[name] for name in sorted(buckets)},
            "questions": b64encode(waiting).decode(),
            "progress": progress,
        }
        return orjson.dumps(header) + b"\n" + rows


class Share(NamedTuple):
    """The rows of those clients that one `Names` serves."""

    names: Names
    table: Table
    flows: pl.DataFrame
    sightings: pl.DataFrame
    before: Integers


def join_shares(shares: Sequence[Share]) -> pl.DataFrame:
    """The results of `Names.join` for each, in a row, at the fixed cost of one.

    Each is of another `Names`, with the same home networks. Only the first may have read files.
    """
    (names, *_), tables, own_flows, own_sightings, befores = zip(*shares, strict=True)
    flows: pl.DataFrame = pl.concat(own_flows, how="diagonal_relaxed", rechunk=True)
    sightings = pl.concat(own_sightings, how="diagonal_relaxed", rechunk=True)
    if sightings.is_empty() and not any(table.writes for table in tables):
        return flows
    counts, sighted = (np.array([*map(len, parts)]) for parts in (own_flows, own_sightings))
    places = np.concatenate(befores) + np.repeat(counts.cumsum() - counts, sighted)
    owners = np.repeat(np.arange(len(shares)), counts + sighted)
    flows = with_server_names(tables, owners, flows, sightings, places, names.home_net)
    rows = np.flatnonzero((sightings["sighting"] == LOOKUP).to_numpy())
    rows = rows[names.progress.are_new(sightings["ts"].to_numpy()[rows])]
    if not len(rows):
        return flows
    order = np.argsort(np.append(places[rows], np.arange(len(flows))), kind="stable")
    lookups = _as_records(sightings[rows])
    lookups = lookups.select(name for name in lookups.columns if name in flows)
    return pl.concat([flows.clear(), lookups, flows], how="diagonal", rechunk=True)[order]


def _as_records(lookups: pl.DataFrame) -> pl.DataFrame:
    names = lookups["server_name"]
    distinct, places = distinct_texts(names)
    domains = pl.Series([name and queried_domain(name) for name in distinct], dtype=pl.String)
    return completed(
        lookups.drop("server_name").with_columns(
            query=names,
            query_domain=domains[places],
            service=pl.lit("dns"),
            lookup=True,
        )
    )
