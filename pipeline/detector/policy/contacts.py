"""Contacts: the few records by which the learner and the grouper hear of each relation."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.records.ports import PORT
from pipeline.relations.schema import CONTACT, LEVELS
from pipeline.signals.observations import CHANNELS, Column, Observations, Rows, State

CONTACTS = (
    State(CHANNELS, [Column("told", "f8"), Column("told_score", "f4"), Column("met", "f8")]),
)

RETOLD = 6 * 3600.0  # seconds, after which a relation in use is reported again
HIGHER = 1.1  # times its last reported score
NOTABLE = 0.5  # a score; lower ones are not reported for having risen
# A new relation has settled after this many connections and seconds: it is more than a visit.
SETTLED_CONNECTIONS, SETTLED_SECONDS = 6, 900.0
YOUNG_SERVICE = 2 * 86_400.0  # seconds since any host first used it
BUSY_STRANGER = 4  # connections, from which an outside client's probes are worth remembering

# What `contacts_of` reads: of a record's own columns, and beside them.
ENDS = ("src_ip", "dst_ip", "proto", "dst_port", "direction", "domain", "proxied", "unconfirmed")
FACTS = (*LEVELS, "period", "connections", "answered", "suspect", "hostile", "oddity")


class Reported(NamedTuple):
    contact: Flags  # for the learner
    settled: Flags  # for the grouper, which reports a service that a crowd takes up


def reported(seen: Observations, score: Floats) -> Reported:
    if not len(seen.silence):
        return Reported(*np.zeros((2, len(score)), bool))
    due, settled = _due(*seen.channels, seen.opens, seen.connections, seen.clock, score)
    familiar = seen.familiar
    ours = ~(seen.inbound | seen.multicast)
    settled &= ours & familiar.ready & familiar.service_is_younger(YOUNG_SERVICE)
    # A probe that is never repeated is no relation, and a scan or a spoofed flood makes millions.
    repeated = seen.connections >= np.where(seen.inbound, BUSY_STRANGER, 2)
    return Reported(due & (repeated | ~seen.unanswered), settled)


def contacts_of(records: pl.DataFrame) -> pl.DataFrame:
    """From the ENDS of identified flows, with their `clock` and FACTS."""
    clock = pl.col("clock")
    # A name that only the client vouches for must not borrow a standing, nor earn one.
    name = pl.when(~pl.col("unconfirmed").fill_null(False)).then("domain")
    return records.select(
        *FACTS,
        "proto",
        "direction",
        client="src_ip",
        server=pl.coalesce(name, "dst_ip"),
        address=pl.when(name.is_not_null()).then("dst_ip"),
        proxied=pl.col("proxied").fill_null(False),
        port=PORT,
        first=clock,
        last=clock,
        hours=2 ** (clock // 3600 % 24).cast(pl.UInt32),
    ).cast(CONTACT)


def facts(seen: Observations, measures: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The FACTS that need no verdict. KDD rows have no channels, and get zeros."""
    connections = seen.connections if len(seen.connections) else np.zeros(len(seen.key))
    numbers = {name: measures[name] for name in (*LEVELS, "period")} | {"connections": connections}
    rounded = {name: values.astype(np.float32) for name, values in numbers.items()}
    return rounded | {"answered": ~seen.unanswered}


@compiled
def _due(
    channels: Rows,
    slots: Integers,
    fresh: Flags,
    opens: Flags,
    connections: Floats,
    clocks: Floats,
    scores: Floats,
) -> tuple[Flags, Flags]:
    """A channel is reported when new, whenever its connections double or its score rises, and
    from time to time."""
    due, settled = np.zeros(len(slots), np.bool_), np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        channel, clock, count = channels[slots[record]], clocks[record], int(connections[record])
        stale = fresh[record] or abs(clock - channel["told"]) >= RETOLD
        if stale:
            channel["told"], channel["told_score"] = clock, NOTABLE
        if fresh[record]:
            channel["met"] = clock
        risen = scores[record] > HIGHER * channel["told_score"]
        if risen:
            channel["told_score"] = scores[record]
        due[record] = stale or risen or (opens[record] and count & (count - 1) == 0)
        if (
            channel["met"]
            and count >= SETTLED_CONNECTIONS
            and clock - channel["met"] >= SETTLED_SECONDS
        ):
            settled[record], channel["met"] = True, 0
    return due, settled
