"""What a run's records of one kind add up to, in bounded memory and in any order of arrival."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from pipeline.alerts.kinds import FAILED, SPECIFIC, Kind, port_names

Record = dict[str, Any]

COUNTED = 256  # distinct peers or ports; one more is kept, to show that there were more
PRECEDENCE = 5  # a specific record weighs as much as this many others

FLOW_SAMPLE = (
    "ts", "duration", "id", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "service",
    "conn_state", "src_bytes", "dst_bytes", "src_packets", "dst_packets", "direction", "period",
)  # fmt: skip
KDD_SAMPLE = ("line", "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes")


@dataclass
class Activity:
    kind: Kind
    records: int
    total_score: float
    sent: float  # bytes, from the sources
    failed: int
    start: float  # event time
    end: float
    first: Record
    peak: Record
    last: Record
    ports: dict[str, int] = field(default_factory=dict)  # records of each
    peers: dict[str, int] = field(default_factory=dict)

    @property
    def weight(self) -> float:
        """The heaviest activity of a run names its alert."""
        return self.total_score * (PRECEDENCE if self.kind in SPECIFIC else 1)

    def merge(self, other: "Activity") -> None:
        self.records += other.records
        self.total_score += other.total_score
        self.sent += other.sent
        self.failed += other.failed
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.first = min(self.first, other.first, key=lambda record: record["number"])
        self.peak = max(self.peak, other.peak, key=lambda r: (r["score"], -r["number"]))
        self.last = max(self.last, other.last, key=lambda record: record["number"])
        self.ports = _added(self.ports, other.ports)
        self.peers = _added(self.peers, other.peers)


class Part(NamedTuple):
    """One activity of one run, as far as one batch shows it."""

    episode: int
    entity: str
    ends: float  # the event time at which the run ends if nothing follows
    peak_row: int  # in the batch
    activity: Activity


def summarise(flagged: pl.DataFrame, kind: pl.Expr) -> Iterator[Part]:
    flows = "peer" in flagged
    records = flagged.lazy().with_row_index("place").with_columns(kind=kind)
    place, number, group = pl.col("place"), pl.col("number"), ("episode", "kind")
    totals = records.with_columns(
        sent=pl.col("src_bytes").cast(pl.Float64), failed=FAILED if flows else False
    ).group_by(group)
    tallied = {"ports": (["proto", "dst_port"] if flows else ["protocol_type", "service"])}
    tallied |= {"peers": ["peer"]} if flows else {}
    summed, *tallies = pl.collect_all(
        [
            totals.agg(
                pl.col("sent", "failed").sum(),
                records=pl.len(),
                total_score=pl.col("score").sum(),
                start=pl.col("ts" if flows else "clock").min(),
                end=pl.col("clock").max(),
                ends=pl.col("episode_end").max(),
                first=place.min_by(number),
                peak=place.max_by("score"),
                last=place.max_by(number),
            ).sort("first"),
            *(records.group_by(*group, *columns).len() for columns in tallied.values()),
        ]
    )
    names = {"ports": port_names(flagged), "peers": pl.col("peer")}
    counts = {name: _counts(t, names[name]) for name, t in zip(tallied, tallies, strict=True)}

    ends = ("first", "peak", "last")
    columns = ["entity", "number", "score", *(FLOW_SAMPLE if flows else KDD_SAMPLE)]
    places = pl.concat([summed[end] for end in ends]).unique()
    samples = dict(zip(places, flagged[columns][places].to_dicts(), strict=True))
    for row in summed.iter_rows(named=True):
        episode, run_ends, peak_row = row.pop("episode"), row.pop("ends"), row["peak"]
        row |= {end: samples[row[end]] for end in ends}
        row |= {name: counted[episode, row["kind"]] for name, counted in counts.items()}
        yield Part(episode, row["peak"]["entity"], run_ends, peak_row, Activity(**row))


def _counts(tally: pl.DataFrame, name: pl.Expr) -> dict[tuple[int, str], dict[str, int]]:
    commonest = (
        tally.lazy()
        .group_by("episode", "kind", name=name)
        .agg(pl.col("len").sum())
        .sort("len", "name", descending=[True, False])
        .group_by("episode", "kind")
        .agg(pl.col("name", "len").head(COUNTED + 1))
        .collect()
    )
    return {
        (episode, kind): dict(zip(names, counts, strict=True))
        for episode, kind, names, counts in commonest.iter_rows()
    }


def _added(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    counts = Counter(first) + Counter(second)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: COUNTED + 1])
