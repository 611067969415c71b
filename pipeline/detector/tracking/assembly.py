"""Connection assembly: which rows are one connection, and what each adds to it.

Sensors write a connection as several rows: one for each direction, one for each minute, one from
each exporter, or running totals while it is open. The first row to arrive opens the connection
and is judged at once. Later rows only add their bytes and time, so nothing waits for them.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.records.schema import ONE_WAY
from pipeline.signals.observations import Claimed, Column, Rows, State

CONNECTIONS = State(
    "connections",
    [
        Column("began", "f8"),
        Column("ended", "f8"),
        Column("sent", "f8"),
        Column("closed", "u1"),
        # The latest row from the client and from the server: its start, and the bytes it gave.
        Column("row_start", "f8", (2,)),
        Column("row_bytes", "f8", (2,)),
    ],
    rows_per_shard=4096,
)

SKEW = 2.0  # seconds by which two exporters, or the two directions, may differ
ALIKE = 0.1  # the share by which two exporters' counts of one flow may differ
IDLE_STREAM = 2.5 * 3600.0  # seconds; a TCP keep-alive comes every two hours by default
IDLE_DATAGRAMS = 75.0  # exporters cut a flow each minute, and sensors forget one after as long

_STATE = pl.col("conn_state")
_TCP = pl.col("proto").eq_missing("tcp")
_ONE_WAY = ONE_WAY | (pl.col("turned") & ~pl.col("midstream"))
_FACTS = {
    "sent": pl.col("src_bytes").cast(pl.Float64),
    "received": pl.col("dst_bytes").cast(pl.Float64),
    "stream": _TCP,
    # The state of a one-way row is its flags. A server's SYN answers the client's, and opens too.
    "handshake": (
        _TCP
        & pl.when(_ONE_WAY).then(_STATE.str.contains("S")).otherwise(_STATE != "OTH")
        & ~pl.col("midstream")
    ).fill_null(False),
    "closes": (_TCP & _STATE.str.contains("F|R") & ~pl.col("open")).fill_null(False),
}


class Assembled(NamedTuple):
    opens: Flags  # the first row of its connection
    duplicate: Flags  # it repeats an earlier row, and adds nothing
    sent: Floats  # bytes that no earlier row gave
    received: Floats
    sent_in_all: Floats  # by the connection so far
    lasted: Floats  # seconds, so far

    @classmethod
    def of_whole_rows(cls, count: int) -> "Assembled":
        """For records that have no ends to be joined by."""
        return cls(np.ones(count, bool), np.zeros(count, bool), *np.zeros((4, count)))


def assemble(flows: pl.DataFrame, claimed: Claimed, start: Floats, end: Floats) -> Assembled:
    facts = flows.select(**_FACTS)
    counts = np.stack([facts[name].to_numpy() for name in ("sent", "received")], axis=1)
    flags = (facts[name].to_numpy(writable=True) for name in list(_FACTS)[2:])
    return Assembled(*_join(*claimed, start, end, counts, *flags))


@compiled
def _join(
    rows: Rows,
    slots: Integers,
    fresh: Flags,
    starts: Floats,
    ends: Floats,
    counts: Floats,
    streams: Flags,
    handshakes: Flags,
    closes: Flags,
) -> tuple[Flags, Flags, Floats, Floats, Floats, Floats]:
    """`counts` is (records, 2): the bytes of each side, or NaN where a row does not give them."""
    size = len(slots)
    opens, duplicates = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    added, totals, lasted = np.zeros((2, size)), np.empty(size), np.empty(size)
    for record in range(size):
        known, start, end = rows[slots[record]], starts[record], ends[record]
        gap = max(start - known["ended"], known["began"] - end)
        if fresh[record]:
            opens[record] = True
        elif abs(start - known["began"]) <= SKEW:
            opens[record] = False
        elif handshakes[record] or known["closed"]:
            # Some exporters repeat a connection's flags in each of its slices.
            opens[record] = gap > (0 if handshakes[record] and known["closed"] else SKEW)
        else:
            opens[record] = gap > (IDLE_STREAM if streams[record] else IDLE_DATAGRAMS)
        if opens[record]:
            known["began"], known["ended"], known["sent"], known["closed"] = start, end, 0, 0
            known["row_start"][:] = -np.inf

        repeated, extends = not opens[record], end > known["ended"] + SKEW
        for side in range(2):
            count, before = counts[record, side], known["row_bytes"][side]
            if np.isnan(count):
                continue
            # A row with the start of an earlier one repeats it, or gives its running total.
            again = abs(start - known["row_start"][side]) <= SKEW
            alike = abs(count - before) <= ALIKE * before
            two_way = not np.isnan(counts[record, 1 - side])
            total = again and (alike or extends or two_way)
            added[side, record] = max(count - before, 0) if total else count
            known["row_start"][side] = start
            known["row_bytes"][side] = max(count, before) if total else count
            repeated &= total and (alike or count < before)
        duplicates[record] = repeated and not extends
        known["began"], known["ended"] = min(known["began"], start), max(known["ended"], end)
        known["sent"] += added[0, record]
        known["closed"] |= closes[record]
        totals[record], lasted[record] = known["sent"], known["ended"] - known["began"]
    return opens, duplicates, added[0], added[1], totals, lasted
