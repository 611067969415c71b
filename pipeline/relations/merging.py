"""How contacts change their relations, and which relations give way when there is no room."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.columns import extended, without
from pipeline.keys import Keys, mix
from pipeline.lookup import Lookup
from pipeline.relations.keyed import KeyedRows
from pipeline.relations.schema import CLIENTS_OF_A_SERVICE, CONTACT, IDENTITY, KEPT, LEVELS

MAX_RELATIONS = 125_000
# A relation is as worth keeping as its connections, with these amounts counting for one more.
WORTH_A_CONNECTION = {"uploaded": 1e5, "lasted": 60.0}
WELL_USED = 8  # A relation that is worth this many connections is kept in preference.

_INSIDE = pl.col("direction") == "internal"
_USE = pl.col("connections") + sum(pl.col(n) / one for n, one in WORTH_A_CONNECTION.items())
# Each term outweighs all that follow it. So one-off visits give way first, the oldest before the
# others.
_WORTH = (
    (pl.col("favoured") & pl.col("answered")) * 2.0**41
    + (~pl.col("named")) * 2.0**40
    + _USE.log(2).floor().clip(0).cast(pl.Float64) * 2.0**33
    + pl.col("last")
)


def summed(contacts: pl.DataFrame, *, adding: bool = False) -> pl.DataFrame:
    """One contact for each relation and address. `connections` is a total unless `adding`."""
    contacts, connections = contacts[CONTACT.names()], pl.col("connections")
    # Most have no other contact to be summed with, and Polars is slow on groups of one.
    repeated = contacts[(*IDENTITY, "address")].hash_rows().is_duplicated()
    sums = (
        contacts.filter(repeated)
        .group_by(*IDENTITY, "address")
        .agg(
            pl.col("first", "direction").min(),
            connections.sum() if adding else connections.max(),
            pl.col("last", "answered", "flagged", *LEVELS).max(),
            pl.col("proxied").any(),
            pl.col("hours").bitwise_or(),
        )
    )
    return pl.concat([contacts.filter(~repeated), sums[CONTACT.names()]], rechunk=True)


class Merge:
    """Relations while contacts are merged into them.

    A relation that changes gets a new row at the end, and its old row is only marked as gone. So
    the table is copied once, however many sets of contacts are added.
    """

    def __init__(self, known: KeyedRows, used_since: float) -> None:
        """Relations that were last used before `used_since` are dropped."""
        self._table, self._used_since = known, used_since
        self._kept = np.ones(len(known.rows), bool)
        self._facts = _Facts.of(known)

    def add(self, contacts: pl.DataFrame, *, baseline: bool, named: bool = False) -> None:
        """With `baseline`, contacts that were never flagged count as from the training logs."""
        if contacts.is_empty():
            return
        news = _one_for_each(contacts)
        places = Lookup(news.relation_keys()).find(self._facts.relation)
        touched = np.flatnonzero((places >= 0) & self._kept)
        earlier = pl.repeat(None, len(news.rows), dtype=pl.UInt32, eager=True)
        before = without(self._table.rows, *IDENTITY)[earlier.scatter(places[touched], touched)]
        rows = _changed(before, news.rows, baseline, named)[self._table.rows.columns]
        changed = replace(news, rows=rows)
        self._table = self._table.followed_by(changed)
        self._facts = _Facts._make(map(np.append, self._facts, _Facts.of(changed)))
        kept = np.append(self._kept, np.ones(len(rows), bool))
        kept[touched] = False
        self._kept = _bounded(
            self._table, self._facts, kept & (self._facts.last >= self._used_since)
        )

    def result(self) -> KeyedRows:
        return self._table.only(self._kept)


class _Facts(NamedTuple):
    """What a merge reads of every row."""

    relation: Keys
    service: Keys
    first: Floats
    last: Floats
    inside: Flags
    flagged: Flags

    @classmethod
    def of(cls, table: KeyedRows) -> Self:
        columns = table.rows.select("first", "last", _INSIDE, pl.col("flagged").is_not_null())
        return cls(table.relation_keys(), table.service_keys(), *(c.to_numpy() for c in columns))


def with_raised_levels(known: KeyedRows, contacts: pl.DataFrame) -> KeyedRows:
    """Raise even the levels from training, unless the client was ever flagged with that server.

    Bytes are summed over all ports, so a theft on one of them shows on the others too.
    """
    latest = _one_for_each(contacts)
    places = Lookup(latest.relation_keys()).find(known.relation_keys())
    flagged = [
        mix(each.client, each.server)[each.rows["flagged"].is_not_null().to_numpy()]
        for each in (known, latest)
    ]
    never_flagged = (places >= 0) & ~np.isin(
        mix(known.client, known.server), np.concatenate(flagged)
    )
    raised = {
        name: np.maximum(
            known.rows[name].to_numpy(), latest.rows[name].to_numpy()[places] * never_flagged
        )
        for name in LEVELS
    }
    return replace(known, rows=known.rows.with_columns(**raised))


def _one_for_each(contacts: pl.DataFrame) -> KeyedRows:
    """Sum the contacts of each relation, and sort them by key, since groups come in any order."""
    sums = KeyedRows.of(summed(contacts.with_columns(address=pl.lit(None, pl.String))))
    return sums.at(np.unique(sums.relation_keys(), return_index=True)[1])


def _changed(
    before: pl.DataFrame, contacts: pl.DataFrame, baseline: bool, named: bool
) -> pl.DataFrame:
    """Each contact's relation, given how it stood `before`: all nulls if it is new."""
    now = (c.alias(f"{c.name}_now") if c.name in before else c for c in contacts)
    both = before.hstack([*now]).with_columns(
        pl.col(name).fill_null(start) for name, start in KEPT.items()
    )
    # Levels from training are final, or an attack could raise its own by steps. While the baseline
    # is still being gathered, they are final from the relation's first flag on.
    was_flagged = pl.coalesce("flagged", "flagged_now").is_not_null()
    final = pl.col("trained") & (pl.lit(not baseline) | was_flagged)

    def highest(name: str) -> pl.Expr:
        return pl.max_horizontal(name, f"{name}_now")

    return both.with_columns(
        *map(highest, ("last", "connections", "answered", "flagged")),
        *(pl.when(final).then(name).otherwise(highest(name)) for name in LEVELS),
        named=pl.col("named") | named,
        direction=pl.coalesce("direction", "direction_now"),
        first=pl.min_horizontal("first", "first_now"),
        hours=pl.col("hours").fill_null(0) | pl.col("hours_now"),
        trained=pl.col("trained") | (pl.lit(baseline) & ~was_flagged),
    )


def _bounded(table: KeyedRows, facts: _Facts, kept: Flags) -> Flags:
    """Which of the `kept` rows there is room for. Only those that compete for it are sorted."""
    inside, first, flagged = facts.inside, facts.first, facts.flagged
    services = Lookup(facts.service)
    shared = services.count(kept) > CLIENTS_OF_A_SERVICE
    full = shared & services.any(kept & ~inside)
    # The earliest clients stay, so that they get old enough to be witnesses. Flagged ones go first.
    rows = np.flatnonzero(kept & full.take(services.places))
    rows = rows[np.lexsort((first[rows], flagged[rows], services.places[rows]))]
    service = services.places[rows]
    beyond = rows[np.arange(len(rows)) - np.searchsorted(service, service) >= CLIENTS_OF_A_SERVICE]
    kept = kept.copy()
    kept[beyond] = inside[beyond]
    if (excess := int(kept.sum()) - MAX_RELATIONS) > 0:
        # A relation with a rare service inside shows that a hop is not new, however little used.
        rare = inside & ~shared[services.places]
        well_used = table.rows.select(_USE >= WELL_USED).to_series().to_numpy()
        rows, worth = _worth(table.rows, kept, favoured=rare | well_used)
        kept[rows[np.argpartition(worth, excess - 1)[:excess]]] = False
    return kept


def _worth(table: pl.DataFrame, marked: Flags, favoured: Flags) -> tuple[Integers, Floats]:
    """The places of the marked rows, and how much each is worth keeping."""
    rivals = extended(table, favoured=favoured)[[*set(_WORTH.meta.root_names())]].filter(marked)
    return np.flatnonzero(marked), rivals.select(_WORTH).to_series().to_numpy()
