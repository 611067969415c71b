"""What a run's records of one kind add up to, in bounded memory and in any order of arrival."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.kinds import KINDS, SPECIFIC, Kind, port_names
from pipeline.records.conn_state import UNANSWERED

Record = dict[str, Any]
Places = NDArray[np.intp]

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
    start: float  # event time
    end: float
    first: Record
    peak: Record
    last: Record
    ports: dict[str, int] = field(default_factory=dict)  # records of each
    peers: dict[str, int] = field(default_factory=dict)
    failed: int = 0
    pace: float = 0.0  # the highest: about ten minutes' connections on one channel

    @property
    def weight(self) -> float:
        """The heaviest activity of a run names its alert."""
        return self.total_score * (PRECEDENCE if self.kind in SPECIFIC else 1)

    def merge(self, other: "Activity") -> None:
        self.records += other.records
        self.total_score += other.total_score
        self.sent += other.sent
        self.failed += other.failed
        self.pace = max(self.pace, other.pace)
        self.start, self.end = min(self.start, other.start), max(self.end, other.end)
        self.first = min(self.first, other.first, key=lambda record: record["number"])
        self.peak = max(self.peak, other.peak, key=lambda r: (r["score"], -r["number"]))
        self.last = max(self.last, other.last, key=lambda record: record["number"])
        self.ports = _commonest(Counter(self.ports) + Counter(other.ports))
        self.peers = _commonest(Counter(self.peers) + Counter(other.peers))


class Part(NamedTuple):
    """One activity of one run, as far as one batch shows it."""

    episode: int
    entity: str
    ends: float  # the event time at which the run ends if nothing follows
    peak_row: int  # in the batch
    activity: Activity


def summarise(records: pl.DataFrame, kinds: NDArray[np.uint8], flagged: Places) -> Iterator[Part]:
    """The parts among the `flagged` rows. In NumPy, since a Polars query has a high fixed cost."""
    if flows := "peer" in records:
        records = records.hstack(
            [(records["ts"] + records["duration"].fill_null(0)).alias("ended")]
        )
    episodes = records["episode"].to_numpy()
    order = flagged[np.lexsort((kinds[flagged], episodes[flagged]))]
    new = np.append(True, (np.diff(episodes[order]) != 0) | (np.diff(kinds[order]) != 0))
    starts, groups = np.flatnonzero(new), np.cumsum(new) - 1

    def reduced(how: np.ufunc, column: str) -> list[float]:
        values = np.nan_to_num(records[column].to_numpy()[order].astype(float), copy=False)
        return list(how.reduceat(values, starts).tolist())

    def place_of(how: np.ufunc, column: str) -> Places:
        values = records[column].to_numpy()[order]
        ties = np.flatnonzero(values == how.reduceat(values, starts)[groups])
        return order[ties[np.searchsorted(ties, starts)]]

    places = [
        place_of(np.minimum, "number"),
        place_of(np.maximum, "score"),
        place_of(np.maximum, "number"),
    ]
    columns = ["entity", "number", "score", *(FLOW_SAMPLE if flows else KDD_SAMPLE)]
    rows = pl.DataFrame([records[name] for name in columns])[np.concatenate(places)].to_dicts()
    port = ["proto", "dst_port"] if flows else ["protocol_type", "service"]
    fields = {
        "kind": [KINDS[kind] for kind in kinds[order[starts]]],
        "records": np.bincount(groups).tolist(),
        "total_score": reduced(np.add, "score"),
        "sent": reduced(np.add, "src_bytes"),
        "start": reduced(np.minimum, "ts" if flows else "clock"),
        "end": reduced(np.maximum, "ended" if flows else "clock"),
        "first": rows[: len(starts)],
        "peak": rows[len(starts) : -len(starts)],
        "last": rows[-len(starts) :],
        "ports": _tallies(records[port][order], groups, port_names(records)),
    }
    if flows:
        failed = records.select(UNANSWERED).to_series().to_numpy()[order]
        fields["failed"] = np.add.reduceat(failed, starts, dtype=int).tolist()
        fields["pace"] = reduced(np.maximum, "pace")
        fields["peers"] = _tallies(records[["peer"]][order], groups, pl.col("peer"))
    ends = reduced(np.maximum, "episode_end")
    for group, row in enumerate(places[1].tolist()):
        activity = Activity(**{name: values[group] for name, values in fields.items()})
        yield Part(int(episodes[row]), activity.peak["entity"], ends[group], row, activity)


def _tallies(values: pl.DataFrame, groups: Places, name: pl.Expr) -> list[dict[str, int]]:
    counts = values.hstack([pl.Series("group", groups)]).group_by(pl.all()).len()
    if len(counts) > COUNTED:
        ranked = counts.sort("len", *values.columns, descending=True)
        counts = ranked.group_by("group").head(COUNTED + 1)
    tallies = [Counter[str]() for _ in range(groups[-1] + 1)]
    for group, value, count in counts.select("group", name, "len").iter_rows():
        tallies[group][value] += count
    return [_commonest(tally) for tally in tallies]


def _commonest(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: COUNTED + 1])
