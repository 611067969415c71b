"""Connection assembly: which rows are one connection, and what each adds to it.

Sensors write a connection as several rows: one for each direction, one for each minute, one from
each exporter, or running totals while it is open. The first row to arrive opens the connection
and is judged at once. Later rows only add their bytes and time, so nothing waits for them.

One row at most is modelled: it stands for the connection in its entity's sequence of states.
That is the first row from the client that is not a fragment, whose state would say more about
the sensor than about the host. An incidental row, such as an ICMP error, opens nothing.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled, compiled_part
from pipeline.detector.tracking.table import HashTable
from pipeline.durations import HOUR
from pipeline.keys import Keys, mix, text_keys
from pipeline.records.conn_state import SYN_BYTES
from pipeline.records.kinds import FLOWS, Observed
from pipeline.records.schema import ONE_WAY
from pipeline.signals.observations import Claimed, Column, Rows, State

CONNECTIONS = State(
    "connections",
    [
        Column("began", "f8"),
        Column("ended", "f8"),
        Column("totals", "f8", (2,)),  # bytes, from the client and from the server
        *(Column(name, "u1") for name in ("closed", "modelled", "copies")),
        Column("unopened", "u1"),  # all its rows so far were incidental
        # For the client and for the server: the latest row's start and bytes, and the span of
        # time that the latest rows cover without a gap.
        *(Column(name, "f8", (2,)) for name in ("row_start", "row_bytes", "since", "until")),
    ],
    rows_per_shard=4096,
)

SKEW = 2.0  # seconds by which two exporters, or the two directions, may differ
ALIKE = 0.1  # the share by which two exporters' counts of one flow may differ
MAX_COPIES = 8  # duplicates in a row; more are a flood from one port, and each of them counts
IDLE_STREAM = 2.5 * HOUR  # seconds; a TCP keep-alive comes every two hours by default
# Datagrams may pause for twice as long as they have flowed, within these bounds. So the slices of
# a tunnel are joined, and NTP's polls from one port are not.
IDLE_DATAGRAMS = 10.0, 75.0
KEEP_ALIVE = 15.0  # seconds, at least; empty packets that come sooner are each a row of their own

_STATE, _TURNED = pl.col("conn_state"), pl.col("turned")
_MIDSTREAM, _OPEN = pl.col("midstream").fill_null(False), pl.col("open").fill_null(False)
_TCP = pl.col("proto").eq_missing("tcp")
_ONE_WAY = ONE_WAY | (_TURNED & ~_MIDSTREAM)
_PAYLOAD = pl.col("src_bytes").fill_null(0) + pl.col("dst_bytes").fill_null(0) > 0
# Exporters count headers, so a download's acknowledgements alone would look like an upload.
_ONLY_HEADERS = _TCP & ONE_WAY & (pl.col("src_bytes") <= SYN_BYTES * pl.col("src_packets"))
# A midstream row that nobody answered is whole: it is a stray packet, or a crafted one.
_UNDER_WAY = _MIDSTREAM & (pl.col("dst_packets").fill_null(1) > 0)
_FRAGMENT = _TURNED | _OPEN | _UNDER_WAY | pl.col("half_seen").fill_null(False)
_COUNTS = {
    "sent": pl.when(_ONLY_HEADERS).then(0).otherwise("src_bytes").cast(pl.Float64),
    "received": pl.col("dst_bytes").cast(pl.Float64),
}
_FLAGS = {
    "stream": _TCP,
    # The state of a one-way row is its flags. A server's SYN answers the client's, and opens too.
    "handshake": (
        _TCP
        & pl.when(_ONE_WAY).then(_STATE.str.contains("S", literal=True)).otherwise(_STATE != "OTH")
        & ~_MIDSTREAM
    ).fill_null(False),
    "closes": (_TCP & _STATE.str.contains_any(["F", "R"]) & ~_OPEN).fill_null(False),
    "stray": _MIDSTREAM & ~_PAYLOAD,
    # Some sensors write a row for each piece of a transfer, and the pieces are of one size.
    "transfer": _TCP & _PAYLOAD & ~_ONLY_HEADERS.fill_null(False),
    "whole": ~_FRAGMENT & (pl.col("direction") != "multicast"),
}
_FACTS = [fact.alias(name) for name, fact in (_COUNTS | _FLAGS).items()]


class Assembled(NamedTuple):
    opens: Flags  # the first row of its connection
    modelled: Flags
    duplicate: Flags  # it repeats an earlier row, and adds nothing
    sent: Floats  # bytes that no earlier row gave
    received: Floats
    sent_in_all: Floats  # by the connection so far
    received_in_all: Floats
    lasted: Floats  # seconds, so far

    @classmethod
    def of_whole_rows(cls, count: int) -> "Assembled":
        """For records that have no ends to be joined by."""
        opens, modelled = np.ones((2, count), bool)
        return cls(opens, modelled, ~opens, *np.zeros((5, count)))


def describe(flows: pl.DataFrame, servers: Keys, ports: Keys) -> Observed:
    """What `assemble` reads of each row, given the keys of its server's address and port."""
    client_ports = np.fmax(flows["src_port"].to_numpy(), -1).astype(np.int64)
    socket = mix(text_keys(flows["src_ip"]), servers, ports, client_ports)
    return {"socket": socket} | {fact.name: fact.to_numpy() for fact in flows.select_seq(_FACTS)}


def assemble(rows: Observed, claim: Callable[[Keys, NDArray[np.uint8]], Claimed]) -> Assembled:
    """Join rows, given their description and what is observed of them.

    A lookup is whole, and has no part in the connection that carried it.
    """
    flows = np.flatnonzero(~rows["lookup"])
    socket, shard, start, end, sent, received, *flags = (
        rows[name].take(flows)
        for name in ("socket", "shard", "start", "end", *_COUNTS, *_FLAGS, "incidental")
    )
    joined = _join(*claim(socket, shard), start, end, np.stack([sent, received], axis=1), *flags)
    if len(flows) == len(rows["lookup"]):
        return Assembled(*joined)
    whole = Assembled.of_whole_rows(len(rows["lookup"]))
    whole.modelled[:] = False
    for everywhere, part in zip(whole, joined, strict=True):
        everywhere[flows] = part
    return whole


def row_counts(
    records: pl.DataFrame, opens: Flags, duplicate: Flags, incidental: Flags
) -> dict[str, int]:
    """How many rows of an assembled batch were no plain connection, by the reason."""
    if "turned" not in records:
        return {}
    marks = {name: records[name] for name in ("turned", "half_seen")}
    joined = ~(opens | duplicate | incidental)
    others = {"incidental": incidental, "joined": joined, "duplicates": duplicate}
    return {name: int(marked.sum()) for name, marked in (marks | others).items()}


def modelled_rows(identified: Iterable[pl.DataFrame]) -> Flags:
    """What a tracker will find, for training, which needs it before there is a model."""
    table, found = HashTable(*CONNECTIONS), []
    for flows in identified:
        rows = describe(flows, text_keys(flows["dst_ip"]), FLOWS.port_keys(flows))
        rows |= FLOWS.observe(flows) | {"shard": flows["shard"].to_numpy()}
        found.append(assemble(rows, table.claim).modelled)
    return np.concatenate(found)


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
    strays: Flags,
    transfers: Flags,
    whole: Flags,
    incidental: Flags,
) -> tuple[Flags, Flags, Flags, Floats, Floats, Floats, Floats, Floats]:
    """`counts` is (records, 2): the bytes of each side, or NaN where a row does not give them."""
    size = len(slots)
    opens, modelled = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    duplicates = np.zeros(size, np.bool_)
    added, totals, lasted = np.zeros((2, size)), np.empty((2, size)), np.empty(size)
    for record in range(size):
        known, start, end = rows[slots[record]], starts[record], ends[record]
        gap = max(start - known["ended"], known["began"] - end)
        copied = not fresh[record] and known["copies"] >= MAX_COPIES and gap <= SKEW
        flooded = copied and not transfers[record]
        empty = known["totals"][0] + known["totals"][1] == 0
        stray = strays[record] and empty and gap < KEEP_ALIVE
        if fresh[record] or flooded or stray:
            opens[record] = True
        elif abs(start - known["began"]) <= SKEW:
            opens[record] = False
        elif handshakes[record] or known["closed"]:
            # Some exporters repeat a connection's flags in each of its slices.
            opens[record] = gap > (0 if handshakes[record] and known["closed"] else SKEW)
        elif streams[record]:
            opens[record] = gap > IDLE_STREAM
        else:
            pause = max(2 * (known["ended"] - known["began"]), IDLE_DATAGRAMS[0])
            opens[record] = gap > min(pause, IDLE_DATAGRAMS[1])
        if opens[record]:
            known["began"], known["ended"] = start, end
            known["closed"], known["modelled"], known["unopened"] = 0, 0, 1
            for side in range(2):
                known["totals"][side] = 0
                known["row_start"][side] = known["since"][side] = known["until"][side] = -np.inf

        repeated = not opens[record] and end <= known["ended"] + SKEW
        for side in range(2):
            count, two_way = counts[record, side], not np.isnan(counts[record, 1 - side])
            if not np.isnan(count):
                added[side, record], again = _add(known, side, start, end, count, two_way)
                repeated &= again
                known["totals"][side] += added[side, record]
            totals[side, record] = known["totals"][side]
        opens[record] = known["unopened"] and not incidental[record]
        known["unopened"] &= incidental[record]
        duplicates[record] = repeated and not opens[record]
        modelled[record] = whole[record] and not (known["modelled"] or incidental[record])
        if not flooded:
            known["copies"] = min(known["copies"] + 1, MAX_COPIES) if repeated else 0
        known["began"], known["ended"] = min(known["began"], start), max(known["ended"], end)
        known["closed"] |= closes[record]
        known["modelled"] |= modelled[record]
        lasted[record] = known["ended"] - known["began"]
    return opens, modelled, duplicates, added[0], added[1], totals[0], totals[1], lasted


@compiled_part
def _add(
    known: Any, side: int, start: float, end: float, count: float, two_way: bool
) -> tuple[float, bool]:
    """Take in one side's bytes. Return those that are new, and whether the row repeats others."""
    before, since, until = known["row_bytes"][side], known["since"][side], known["until"][side]
    same_start = abs(start - known["row_start"][side]) <= SKEW
    alike = abs(count - before) <= ALIKE * before
    overlap = min(end, until) - max(start, since)
    if same_start and (alike or two_way or end > until + SKEW):  # a copy, or a running total
        added, again = max(count - before, 0.0), alike or count < before
        known["row_bytes"][side] = max(count, before)
    else:
        # Another exporter cuts the same flow at other moments, so only what is beyond is new.
        covered = overlap / (end - start) if overlap > SKEW else 0.0
        added, again = count * (1 - covered), covered >= 1 - ALIKE
        if not again:
            known["row_start"][side], known["row_bytes"][side] = start, count
    if overlap >= -SKEW:
        start, end = min(start, since), max(end, until)
    known["since"][side], known["until"][side] = start, end
    return added, again
