"""The memory of relations: one bounded, fading table, which is part of each model version."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats
from pipeline.columns import compacted
from pipeline.keys import Keys
from pipeline.relations import naming
from pipeline.relations.habits import HOST, PEER, with_habits
from pipeline.relations.index import Index
from pipeline.relations.lookup import Lookup
from pipeline.relations.schema import CONTACT, IDENTITY, KEPT, LEVELS, no_relations

BASELINE_SECONDS = 86_400.0  # of traffic, in which relations are gathered before any is judged
MAX_RELATIONS = 125_000  # a worker needs about a kilobyte for each, while it takes in a new table
FORGOTTEN = 45 * 86_400.0  # seconds without use; a monthly job is still remembered
PAUSE = 7 * 86_400.0  # seconds without any traffic, after which disuse is counted afresh
# Across the perimeter, this many clients show that a service is shared, and what it is used for.
CLIENTS_OF_A_SERVICE = 48
# A relation is as worth keeping as its connections, with these amounts counting for one more.
WORTH_A_CONNECTION = {"uploaded": 1e5, "lasted": 60.0}

_INSIDE = pl.col("direction") == "internal"
_USE = pl.col("connections") + sum(pl.col(n) / one for n, one in WORTH_A_CONNECTION.items())
# Each term outweighs all that follow it. So one-off visits across the perimeter give way first,
# the oldest before the others.
_WORTH = (
    (pl.col("excused") > 0) * 2.0**42
    + (_INSIDE & pl.col("answered")) * 2.0**41
    + (~pl.col("named")) * 2.0**40
    + _USE.log(2).floor().clip(0).cast(pl.Float64) * 2.0**33
    + pl.col("last")
)


@dataclass(frozen=True)
class Relations:
    """What each relation has done. Roles and prevalence are derived from it, in `index`."""

    table: pl.DataFrame = field(default_factory=no_relations)
    # The age of the model at which the baseline ends. Until then, all relations are too new to
    # judge, and whatever is not suspect joins the baseline.
    baseline_until: float = 0.0
    named_since: float | None = None  # the time of the first contact with a named server
    port_habits_undone: tuple[str, ...] = ()  # hosts whose excuses from format 1 no longer hold
    clock: float | None = None  # the median time of the latest contacts
    resumed: float = 0.0  # when traffic went on after its last PAUSE

    @cached_property
    def index(self) -> Index:
        return Index(self.table)

    def ready(self, age: float) -> bool:
        return age >= self.baseline_until

    def merged(self, contacts: pl.DataFrame, *, baseline: bool) -> Self:
        """Take in contacts, in any order. Those of the `baseline` will vouch for themselves."""
        if contacts.is_empty():
            return self
        clock = float(np.median(contacts["last"].to_numpy()))
        paused = self.clock is not None and abs(clock - self.clock) > PAUSE
        memory = replace(self, clock=clock, resumed=clock if paused else self.resumed)
        if (copies := naming.under_addresses(contacts)).is_empty():
            return memory._merged(contacts, baseline)
        since = self.named_since
        if since is None:
            since = float(copies["first"].to_numpy().min())
            memory = replace(
                memory, table=self.table.with_columns(before_names=True), named_since=since
            )
        known = naming.handed_over(memory.table, contacts, since)
        memory = memory._merged(contacts.filter(known), baseline=True)
        return memory._merged(contacts.filter(~known), baseline)._merged(
            copies, baseline, named=True
        )

    def judged_as(self, names: Keys, addresses: Keys, clocks: Floats) -> Keys:
        """For each record, the key of its server's name, or during the handover of its address."""
        servers = self.index.servers
        places = servers.find(addresses)
        if self.named_since is None:
            return np.where(places >= 0, addresses, names)
        in_time = clocks < self.named_since + naming.HANDOVER
        return np.where(servers["before_names"][places] & in_time, addresses, names)

    def _merged(self, contacts: pl.DataFrame, baseline: bool, *, named: bool = False) -> Self:
        if contacts.is_empty():
            return self
        fresh = summed(contacts.with_columns(address=pl.lit(None, pl.String), proxied=False))
        known = _hashed(self.table, *IDENTITY)
        touched = Lookup(_hashed(fresh, *IDENTITY)).find(known) >= 0
        both = self.table.filter(touched).join(
            fresh, IDENTITY, how="full", coalesce=True, nulls_equal=True, suffix="_now"
        )
        both = both.with_columns(
            *(pl.col(name).fill_null(start) for name, start in KEPT.items()),
            pl.col("hostile").fill_null(False),
            pl.col("oddity").fill_null(0),
        )
        vouching = pl.lit(baseline) & ~pl.col("suspect_now").fill_null(True)
        # A baseline's levels are final, or an attack could raise its own allowance step by step.
        settled = pl.col("trained") & ~vouching

        def highest(name: str) -> pl.Expr:
            return pl.max_horizontal(name, f"{name}_now")

        def level(name: str) -> pl.Expr:
            """What a relation showed while it was suspect is no part of its baseline."""
            joins = pl.when(vouching & ~pl.col("trained")).then(f"{name}_now")
            return joins.when(settled).then(name).otherwise(highest(name)).alias(name)

        stronger = ~settled & (pl.col("rhythm_now") >= pl.col("rhythm").fill_null(0))
        table = both.with_columns(
            *map(highest, ("last", "connections", "answered")),
            *map(level, LEVELS),
            named=pl.col("named") | (pl.col("last_now").is_not_null() & named),
            direction=pl.coalesce("direction", "direction_now"),
            first=pl.min_horizontal("first", "first_now"),
            hours=pl.col("hours").fill_null(0) | pl.col("hours_now").fill_null(0),
            period=pl.when(stronger).then("period_now").otherwise("period"),
            suspect=pl.min_horizontal("suspect", "suspect_now"),
            trained=(pl.col("trained") | vouching) & ~(pl.lit(baseline) & pl.col("hostile")),
        )
        changed = with_habits(table)[self.table.columns]
        changed = changed[np.argsort(_hashed(changed, *IDENTITY))]  # a join's order is arbitrary
        table = pl.concat([self.table, changed], rechunk=True)
        kept = np.maximum(table["last"].to_numpy(), self.resumed) >= (self.clock or 0) - FORGOTTEN
        kept[: len(touched)] &= ~touched
        return replace(self, table=compacted(table.filter(_bounded(table, kept))))

    def without_habits(self, host: str, peer: str | None = None) -> Self:
        """Take back a host's excuses: with one peer or with all, and those for a whole port."""
        theirs = HOST.eq(host) if peer is None else HOST.eq(host) & PEER.eq(peer)
        undone = tuple(dict.fromkeys((*self.port_habits_undone, host)))
        reset = {
            name: pl.when(theirs).then(KEPT[name]).otherwise(name)
            for name in ("excused", "odd_days")
        }
        return replace(self, table=self.table.with_columns(**reset), port_habits_undone=undone)


def summed(contacts: pl.DataFrame, *, adding: bool = False) -> pl.DataFrame:
    """One contact for each relation and address. `connections` is a total unless `adding`."""
    connections = pl.col("connections")
    return (
        contacts.sort("rhythm", "period")
        .group_by(*IDENTITY, "address")
        .agg(
            pl.col("first", "suspect", "direction").min(),
            connections.sum() if adding else connections.max(),
            pl.col("last", "answered", "hostile", "oddity", *LEVELS).max(),
            pl.col("proxied").any(),
            pl.col("hours").bitwise_or(),
            pl.col("period").last(),
        )
        .select(CONTACT.names())
    )


def _hashed(table: pl.DataFrame, *columns: str) -> Keys:
    """Quick keys for rows, which may change with Polars and so are never stored."""
    return table[columns].hash_rows().to_numpy()


def _bounded(table: pl.DataFrame, kept: Flags) -> Flags:
    """Which of the `kept` rows there is room for. Only those that compete for it are sorted."""
    inside, worth = (column.to_numpy() for column in table.select(_INSIDE, worth=_WORTH))
    services = Lookup(_hashed(table, "server", "proto", "port"))
    full = (services.count(kept) > CLIENTS_OF_A_SERVICE) & services.any(kept & ~inside)
    rows = np.flatnonzero(kept & full[services.places])
    rows = rows[np.lexsort((-worth[rows], services.places[rows]))]
    service = services.places[rows]
    beyond = rows[np.arange(len(rows)) - np.searchsorted(service, service) >= CLIENTS_OF_A_SERVICE]
    kept = kept.copy()
    kept[beyond] = inside[beyond]
    if (excess := int(kept.sum()) - MAX_RELATIONS) > 0:
        rows = np.flatnonzero(kept)
        kept[rows[np.argpartition(worth[rows], excess - 1)[:excess]]] = False
    return kept
