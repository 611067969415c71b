"""Contacts: the few records by which the learner hears of each relation."""

from typing import Any

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import HOUR
from pipeline.records.ports import PORT
from pipeline.records.schema import INBOUND
from pipeline.relations.schema import CONTACT, LEVELS, LOOKUPS
from pipeline.signals.behaviour import Behaviour
from pipeline.signals.observations import CHANNELS, Column, Observations, Rows, State

CONTACTS = State(CHANNELS, [Column("told", "f8")])

REPORTED_AGAIN = 6 * HOUR  # seconds, after which a relation in use is reported again
MIN_STRANGER_CONNECTIONS = 4  # An outside client's probes become a relation only from this many on.

# What `contacts_of` reads: of a record's own columns, and beside them.
ENDS = (
    "host", "peer", "dst_ip", "proto", "dst_port", "direction", "domain", "proxied", "unconfirmed",
    "lookup", "query_domain",
)  # fmt: skip
FACTS = (*LEVELS, "connections", "answered", "flagged")


def is_contact(seen: Observations, news: Flags) -> Flags:
    """Which records to report to the learner. `news` marks those with which a finding rose."""
    due = _due(*seen.channels, seen.opens, seen.connections, seen.clock) | news
    # A probe that is never repeated is no relation, and a scan or a spoofed flood makes millions.
    repeated = seen.connections >= np.where(seen.inbound, MIN_STRANGER_CONNECTIONS, 2)
    contact: Flags = due & (repeated | ~seen.unanswered) & ~seen.incidental
    return contact


def contacts_of(records: pl.DataFrame) -> pl.DataFrame:
    """Make contacts of records that have the columns ENDS, FACTS and `clock`."""
    clock = pl.col("clock")
    # A name that only the client vouches for must not borrow a standing, nor earn one.
    claimed = pl.col("unconfirmed").fill_null(False) & pl.col("domain").is_not_null()
    named = pl.col("domain").is_not_null() & ~claimed
    public = pl.col("lookup") & pl.col("query_domain").is_not_null()
    return records.select(
        *FACTS,
        client=pl.when(INBOUND).then("peer").otherwise("host"),
        server=pl.when(INBOUND).then("host").when(claimed).then("dst_ip").otherwise("peer"),
        proto=pl.when("lookup").then(pl.lit(LOOKUPS)).otherwise("proto"),
        port=pl.when(~pl.col("lookup")).then(PORT),
        direction=pl.when(public).then(pl.lit("outbound")).otherwise("direction"),
        address=pl.when(named).then("dst_ip"),
        proxied=pl.col("proxied").fill_null(False),
        first=clock,
        last=clock,
        hours=2 ** (clock // 3600 % 24).cast(pl.UInt32),
    ).cast(CONTACT)


def facts(
    seen: Observations, behaviour: Behaviour, flagged: Flags, places: Integers
) -> dict[str, Any]:
    """The FACTS of the records at these places."""
    numbers = behaviour.levels | {"connections": seen.connections}
    when = np.where(flagged[places], seen.clock[places], np.nan)
    return {name: values[places].astype(np.float32) for name, values in numbers.items()} | {
        "answered": ~seen.unanswered[places],
        "flagged": pl.Series(when, nan_to_null=True),
    }


@compiled
def _due(
    channels: Rows, slots: Integers, fresh: Flags, opens: Flags, connections: Floats, clocks: Floats
) -> Flags:
    """A channel is reported when new, whenever its connections double, and from time to time."""
    due = np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        channel, count = channels[slots[record]], int(connections[record])
        stale = fresh[record] or abs(clocks[record] - channel["told"]) >= REPORTED_AGAIN
        if stale:
            channel["told"] = clocks[record]
        due[record] = stale or (opens[record] and count & (count - 1) == 0)
    return due
