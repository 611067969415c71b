"""What the report keeps of the traffic, in bounded memory: counts, and who talked to whom.

Which hosts will have leads is not known while the traffic passes, so it keeps a little of all.
"""

import polars as pl

from pipeline.columns import compacted
from pipeline.records.kinds import kind_of_batch
from pipeline.web.timeline import Timeline

PENDING_ROWS, PENDING_BATCHES = 200_000, 500  # summed together, since a query has a fixed cost
RELATIONS = 100_000  # the busiest are kept
# A relation that is flagged, or whose client has a lead, counts as this many times as busy.
# Ranking it above all others would let one wide scan push out everything else.
SUSPECT = 100
BEATS = 48  # the latest connections of a relation, whose times and sizes are kept
BYTES_WORTH_A_CONNECTION = 100_000

RELATION = ("client", "server", "port")
# Stand-ins for the columns that only scoring adds, or only some logs.
_DEFAULTS = {
    "flagged": pl.lit(False),
    "score": pl.lit(None, pl.Float64),
    "turned": pl.lit(False),
    "duplicate": pl.lit(False),
    "open": pl.lit(False),
    "domain": pl.lit(None, pl.String),
    "host_name": pl.lit(None, pl.String),
}
_SUMS = (
    pl.col("connections", "flagged", "sent", "received").sum(),
    pl.col("sent_so_far", "received_so_far").max(),
    pl.col("first").min(),
)


class Traffic:
    """Call `settle` before reading its tables."""

    def __init__(self) -> None:
        self.records = self.flagged = 0
        self.scored = False
        self.start, self.end = float("inf"), float("-inf")
        self.timeline = Timeline()
        self.relations = pl.DataFrame()
        self.trimmed = False  # then sums over `relations` are too low
        self.names: dict[str, str] = {}  # of hosts, by address
        self.suspects: list[str] = []  # hosts that have leads so far
        self._pending: list[pl.DataFrame] = []

    def add(self, records: pl.DataFrame, threshold: float | None) -> None:
        if records.is_empty():
            return
        missing = {name: value for name, value in _DEFAULTS.items() if name not in records}
        records = records.with_columns(**missing)
        if "opens" not in records:  # rows were not joined into connections, but a reply opens none
            records = records.with_columns(opens=~pl.col("turned"))
        self._pending.append(_slim(records, threshold))
        self.records += len(records)
        self.scored |= threshold is not None
        if sum(map(len, self._pending)) >= PENDING_ROWS or len(self._pending) >= PENDING_BATCHES:
            self.settle()

    def settle(self) -> None:
        if not self._pending:
            return
        rows, self._pending = pl.concat(self._pending), []
        self.flagged += int(rows["flagged"].sum())
        first, last = rows.select(first=pl.min("clock"), last=pl.max("clock")).row(0)
        self.start, self.end = min(self.start, first), max(self.end, last)
        counts = rows.select("clock", "connections", "flagged", "score", "threshold")
        if "client" not in rows:
            self.timeline.add(counts, None)
            return
        self.timeline.add(counts, _by_host(rows))
        self._add_relations(rows)
        inside = pl.when(pl.col("direction") == "inbound").then("server").otherwise("client")
        named = rows.drop_nulls("host_name").select(inside, "host_name")
        self.names.update(named.unique(keep="last", maintain_order=True).iter_rows())
        if len(self.names) > RELATIONS:
            self.names = dict(list(self.names.items())[:RELATIONS])

    def _add_relations(self, rows: pl.DataFrame) -> None:
        opening = pl.col("connections") > 0
        new = (
            rows.sort("clock", maintain_order=True)  # a long connection is logged late
            .with_columns(first="clock")
            .group_by(RELATION)
            .agg(
                *_SUMS,
                times=pl.col("clock").filter(opening).tail(BEATS),
                sizes=pl.col("sent").filter(opening).tail(BEATS).cast(pl.Float32),
            )
        )
        times, sizes = (
            pl.col(name).list.explode(empty_as_null=False) for name in ("times", "sizes")
        )
        latest = times.sort().tail(BEATS), sizes.sort_by(times).tail(BEATS)
        both = pl.concat([self.relations, new]).group_by(RELATION).agg(*_SUMS, *latest)
        if len(both) > RELATIONS:
            suspect = (pl.col("flagged") > 0) | pl.col("client").is_in(self.suspects)
            worth = weight() * pl.when(suspect).then(SUSPECT).otherwise(1)
            both, self.trimmed = both.top_k(RELATIONS, by=worth), True
        self.relations = compacted(both)


def weight() -> pl.Expr:
    """How busy a relation is."""
    return pl.col("connections") + (pl.col("sent") + pl.col("received")) / BYTES_WORTH_A_CONNECTION


def _slim(records: pl.DataFrame, threshold: float | None) -> pl.DataFrame:
    kind = kind_of_batch(records)
    common = {
        "connections": pl.col("opens").cast(pl.Int64),
        "flagged": pl.col("flagged").cast(pl.Int64),
        "score": pl.col("score").cast(pl.Float64),
        "threshold": pl.lit(threshold, pl.Float64),
    }
    if not kind.has_hosts:
        return records.select("clock", **common)
    amounts: dict[str, pl.Expr] = {}
    for name, column in (("sent", "src_bytes"), ("received", "dst_bytes")):
        count = pl.col(column).cast(pl.Float64).fill_null(0) * ~pl.col("duplicate")
        # A connection that is still open gives running totals, which must not be summed.
        amounts |= {name: count * ~pl.col("open"), f"{name}_so_far": count * pl.col("open")}
    inbound = pl.col("direction") == "inbound"
    return records.select(
        "direction",
        "host_name",
        clock="ts",
        client="src_ip",
        server=pl.when(inbound).then("dst_ip").otherwise(pl.coalesce("domain", "dst_ip")),
        port=kind.port_name,
        **amounts,
        **common,
    )


def _by_host(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each end that is inside."""
    direction = pl.col("direction")
    ends = {"client": direction != "inbound", "server": direction.is_in(["inbound", "internal"])}
    return pl.concat(
        rows.filter(inside).select(pl.col(end).alias("host"), "clock", "connections", "flagged")
        for end, inside in ends.items()
    )
