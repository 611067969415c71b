"""A batch's flagged records, summed into one activity for each episode and kind."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.kinds import KIND_NAMES
from pipeline.alerts.members import EARLIEST, SKETCHED, Member, Members
from pipeline.alerts.series import Series
from pipeline.keys import text_keys
from pipeline.records.kinds import RecordKind, kind_of_batch
from pipeline.signals.activity import COUNTED, Activity, Record, commonest
from pipeline.signals.registry import QUOTED

Places = NDArray[np.intp]

_OBSERVED = ("start", "end", "unanswered")
_INBOUND = pl.col("direction") == "inbound"
ENDS = {
    "host": pl.when(_INBOUND).then("dst_ip").otherwise("src_ip"),
    "address": pl.when(_INBOUND).then("src_ip").otherwise("dst_ip"),
}


class Summary(NamedTuple):
    """One activity of one run, as far as one batch shows it."""

    episode: int
    entity: str
    ends: float  # the event time at which the run ends if nothing follows
    peak_row: int  # in the batch
    activity: Activity
    members: Members  # KDD rows have none, and no series
    series: Series | None


def record_columns(kind: RecordKind) -> list[str]:
    """What an alert keeps of a single record."""
    flows = ("peer", *QUOTED) if kind.has_hosts else ()
    return [*dict.fromkeys(("entity", "number", "clock", "score", *kind.sample, *flows))]


def summary_of_one(episode: int, flow: Record, kind: str, ends: float) -> Summary:
    """Of an answered flow from an inside host, whose batch is no longer at hand."""
    start, sent, host = flow["ts"], flow["src_bytes"] or 0, flow["src_ip"]
    port = "/".join(str(each) for each in (flow["proto"] or "ip", flow["dst_port"]) if each)
    end, tallies = start + (flow["duration"] or 0), ({port: 1}, {flow["peer"]: 1})
    activity = Activity(kind, 1, flow["score"], sent, start, end, flow, flow, flow, *tallies)
    activity.highest = {name: flow[name] or 0 for name in QUOTED}
    keys = text_keys(pl.Series([host])).tolist()
    members = Members([Member(start, host, flow["dst_ip"])], keys, start, 1)
    series = Series.of(np.array([start]), np.ones(1), np.array([sent], float))
    return Summary(episode, flow["entity"], ends, 0, activity, members, series)


def summarise(
    records: pl.DataFrame, kinds: NDArray[np.uint8], flagged: Places
) -> Iterator[Summary]:
    """In NumPy, since a Polars query has a high fixed cost."""
    kind = kind_of_batch(records)
    if flows := kind.has_hosts:
        records = records.with_columns(**{n: kind.observed[n] for n in _OBSERVED}, **ENDS)
    quoted = QUOTED if flows else ()
    episodes = records["episode"].to_numpy()
    order = flagged[np.lexsort((kinds[flagged], episodes[flagged]))]
    new = np.append(True, (np.diff(episodes[order]) != 0) | (np.diff(kinds[order]) != 0))
    starts, groups = np.flatnonzero(new), np.cumsum(new) - 1

    def values(column: str) -> NDArray[np.float64]:
        found: NDArray[np.float64] = records[column].to_numpy()[order].astype(float)
        return np.nan_to_num(found, copy=False)

    def reduced(how: np.ufunc, column: str) -> list[float]:
        return list(how.reduceat(values(column), starts).tolist())

    def place_of(*criteria: tuple[np.ufunc, str]) -> Places:
        """Each group's record that is best by the first criterion, and among ties by the next."""
        tied = np.ones(len(order), bool)
        for how, column in criteria:
            left = np.where(tied, values(column), np.inf if how is np.minimum else -np.inf)
            tied &= left == how.reduceat(left, starts)[groups]
        ties = np.flatnonzero(tied)
        return order[ties[np.searchsorted(ties, starts)]]

    earliest, latest = ([(how, "clock"), (how, "number")] for how in (np.minimum, np.maximum))
    places = [place_of(*earliest), place_of((np.maximum, "score"), *earliest), place_of(*latest)]
    columns = record_columns(kind)
    rows = pl.DataFrame([records[name] for name in columns])[np.concatenate(places)].to_dicts()
    fields = {
        "kind": [KIND_NAMES[code] for code in kinds[order[starts]]],
        "records": np.bincount(groups).tolist(),
        "total_score": reduced(np.add, "score"),
        "sent": reduced(np.add, "src_bytes"),
        "start": reduced(np.minimum, "start" if flows else "clock"),
        "end": reduced(np.maximum, "end" if flows else "clock"),
        "first": rows[: len(starts)],
        "peak": rows[len(starts) : -len(starts)],
        "last": rows[-len(starts) :],
        "ports": _tallies(records[kind.port_columns][order], groups, kind.port_name),
    }
    members = [Members() for _ in starts]
    series: list[Series | None] = [None] * len(starts)
    if flows:
        failed = records["unanswered"].to_numpy()[order]
        fields["failed"] = np.add.reduceat(failed, starts, dtype=int).tolist()
        fields["peers"] = _tallies(records[["peer"]][order], groups, pl.col("peer"))
        members = _members(records[["start", *ENDS]][order], groups)
        pieces = (np.split(values(name), starts[1:]) for name in ("start", "src_bytes"))
        series = [Series.of(t, np.ones(len(t)), sent) for t, sent in zip(*pieces, strict=True)]
    highest = {name: reduced(np.maximum, name) for name in quoted}
    ends = reduced(np.maximum, "episode_end")
    for group, row in enumerate(places[1].tolist()):
        activity = Activity(**{name: each[group] for name, each in fields.items()})
        activity.highest = {name: each[group] for name, each in highest.items()}
        yield Summary(
            int(episodes[row]),
            activity.first["entity"],
            ends[group],
            row,
            activity,
            members[group],
            series[group],
        )


def _tallies(values: pl.DataFrame, groups: Places, name: pl.Expr) -> list[dict[str, int]]:
    counts = values.hstack([pl.Series("group", groups)]).group_by(pl.all()).len()
    if len(counts) > COUNTED:
        descending = [True] + [False] * values.width
        ranked = counts.sort("len", *values.columns, descending=descending)
        counts = ranked.group_by("group").head(COUNTED + 1)
    tallies = [Counter[str]() for _ in range(groups[-1] + 1)]
    for group, value, count in counts.select("group", name, "len").iter_rows():
        tallies[group][value] += count
    return [commonest(tally) for tally in tallies]


def _members(flows: pl.DataFrame, groups: Places) -> list[Members]:
    """From each flow's `start`, `host` and `address`."""
    keys, times = text_keys(flows["host"]), flows["start"].to_numpy()
    order = np.lexsort((times, keys, groups))
    firsts = order[np.append(True, (np.diff(keys[order]) != 0) | (np.diff(groups[order]) != 0))]
    hosts = np.split(firsts, np.flatnonzero(np.diff(groups[firsts])) + 1)  # each in order of keys
    earliest = [some[np.argsort(times[some], kind="stable")[:EARLIEST]] for some in hosts]
    rows = flows[np.concatenate(earliest)].iter_rows()
    return [
        Members(
            sorted(Member(*next(rows)) for _ in named),
            keys[some[: SKETCHED + 1]].tolist(),
            float(times[some].max()),
            int(records),
        )
        for some, named, records in zip(hosts, earliest, np.bincount(groups), strict=True)
    ]
