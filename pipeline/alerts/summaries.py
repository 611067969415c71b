"""A batch's rows of findings, summed into one activity for each alert and kind."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.members import EARLIEST, SKETCHED, Member, Members
from pipeline.alerts.series import Series
from pipeline.arrays import Flags
from pipeline.keys import Keys, mix, text_keys
from pipeline.kinds import KINDS
from pipeline.kinds.activity import MAX_COUNTED, QUOTED, Activity, Record, commonest, own_address
from pipeline.ranking.findings import named_terms
from pipeline.records.schema import END, HOST_ADDRESS, INBOUND

Places = NDArray[np.intp]

QUIET_PERIODS = 3  # A slow beacon's alert stays open for this many of its periods.
_DERIVED = {
    "end": END,
    "own_address": HOST_ADDRESS,
    "other_address": pl.when(INBOUND).then("src_ip").otherwise("dst_ip"),
}
_DROPPED_COLUMNS = ("window", "row", "due", "probe", "epoch", "version", "message_time", "backlog")


class Summary(NamedTuple):
    """One activity of one alert, as far as one batch shows it."""

    alert: int
    activity: Activity
    members: Members  # KDD rows have none, and no series
    series: Series | None
    peak_row: int = 0  # in the batch

    @property
    def ends(self) -> float:
        """The event time at which the alert closes if nothing follows."""
        last, kind = self.activity.last, self.activity.kind
        slow = QUIET_PERIODS * last["period"] if kind == "beacon" else 0
        return float(last["clock"] + max(KINDS[kind].quiet, slow))


def records_at(rows: pl.DataFrame, places: Places) -> list[Record]:
    """These rows as plain data, with their terms by name."""
    kept = pl.DataFrame([column for column in rows if column.name not in _DROPPED_COLUMNS])
    # Polars gives whole columns much faster than rows.
    columns = {
        column.name: map(named_terms, column.to_numpy().tolist())
        if column.name == "terms"
        else column.to_list()
        for column in kept[places]
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def summary_of_one(alert: int, flow: Record) -> Summary:
    """Summarise a finding that joins an alert when its batch is no longer at hand."""
    start, sent, address = flow["ts"], flow["added_bytes"], own_address(flow)
    activity = Activity(
        flow["kind"],
        flow["connections"],
        sent,
        start=min(flow["since"], start),
        end=start + (flow["duration"] or 0),
        first=flow,
        peak=flow,
        last=flow,
        ports={flow["port"]: 1},
        peers={flow["peer"]: 1},
        addresses={address: 1},
        failed=int(flow["failed"]),
        highest={name: flow[name] for name in QUOTED},
    )
    other = flow["src_ip" if activity.inbound else "dst_ip"]
    keys = text_keys(pl.Series([flow["host"]])).tolist()
    members = Members([Member(activity.start, flow["host"], other, address)], keys, start, 1)
    series = Series.of(np.array([start]), np.ones(1), np.array([sent], float))
    return Summary(alert, activity, members, series)


def summarise(rows: pl.DataFrame, alerts: Keys) -> Iterator[Summary]:
    """Summarise the rows that have an alert, in NumPy, as a Polars query has a high fixed cost."""
    flows, chosen = "src_ip" in rows, np.flatnonzero(alerts)
    derived = rows.with_columns(**_DERIVED) if flows else rows
    kinds = text_keys(rows["kind"])
    order = chosen[np.lexsort((kinds[chosen], alerts[chosen]))]
    new = np.append(True, (np.diff(alerts[order]) != 0) | (np.diff(kinds[order]) != 0))
    starts, groups = np.flatnonzero(new), np.cumsum(new) - 1

    def values(column: str) -> NDArray[np.float64]:
        found: NDArray[np.float64] = derived[column].to_numpy()[order].astype(float)
        return np.nan_to_num(found, copy=False)

    def reduced(how: np.ufunc, column: str) -> list[float]:
        return list(how.reduceat(values(column), starts).tolist())

    def place_of(*criteria: tuple[np.ufunc, str]) -> Places:
        """Each group's row that is best by the first criterion, and among ties by the next."""
        tied = np.ones(len(order), bool)
        for how, column in criteria:
            left = np.where(tied, values(column), np.inf if how is np.minimum else -np.inf)
            tied &= left == how.reduceat(left, starts)[groups]
        ties = np.flatnonzero(tied)
        return order[ties[np.searchsorted(ties, starts)]]

    earliest, latest = ([(how, "clock"), (how, "number")] for how in (np.minimum, np.maximum))
    places = [place_of(*earliest), place_of((np.maximum, "score"), *earliest), place_of(*latest)]
    records = records_at(rows, np.concatenate(places))
    fields = {
        "kind": [record["kind"] for record in records[: len(starts)]],
        "records": np.bincount(groups).tolist(),
        "overlap": np.bincount(groups, _is_repeated(rows, alerts, order)).astype(int).tolist(),
        "sent": reduced(np.add, "added_bytes" if flows else "src_bytes"),
        "start": reduced(np.minimum, "ts" if flows else "clock"),
        "end": reduced(np.maximum, "end" if flows else "clock"),
        "first": records[: len(starts)],
        "peak": records[len(starts) : -len(starts)],
        "last": records[-len(starts) :],
        "ports": _tallies(derived["port"][order], groups),
    }
    members = [Members() for _ in starts]
    series: list[Series | None] = [None] * len(starts)
    if flows:
        fields["failed"] = list(map(int, reduced(np.add, "failed")))
        fields["peers"] = _tallies(derived["peer"][order], groups)
        fields["addresses"] = _tallies(derived["own_address"][order], groups)
        members = _members(derived["ts", "host", "other_address", "own_address"][order], groups)
        pieces = (np.split(values(name), starts[1:]) for name in ("ts", "added_bytes"))
        series = [Series.of(t, np.ones(len(t)), sent) for t, sent in zip(*pieces, strict=True)]
    highest = {name: reduced(np.maximum, name) for name in QUOTED if flows}
    for group, row in enumerate(places[1].tolist()):
        activity = Activity(**{name: each[group] for name, each in fields.items()})
        activity.highest = {name: each[group] for name, each in highest.items()}
        yield Summary(int(alerts[row]), activity, members[group], series[group], row)


def _is_repeated(rows: pl.DataFrame, alerts: Keys, order: Places) -> Flags:
    """For each row in `order`, whether an earlier one has the same record and the same alert."""
    records = mix(alerts, text_keys(rows["entity"]), rows["number"].to_numpy())
    return ~pl.Series(records[order]).is_first_distinct().to_numpy()


def _tallies(values: pl.Series, groups: Places) -> list[dict[str, int]]:
    counts = pl.DataFrame({"group": groups, "value": values}).group_by(pl.all()).len()
    if len(counts) > MAX_COUNTED:
        ranked = counts.sort("len", "value", descending=[True, False])
        counts = ranked.group_by("group").head(MAX_COUNTED + 1)
    tallies = [Counter[str]() for _ in range(groups[-1] + 1)]
    for group, value, count in counts.iter_rows():
        tallies[group][value] += count
    return [commonest(tally) for tally in tallies]


def _members(flows: pl.DataFrame, groups: Places) -> list[Members]:
    """Each group's hosts. The columns of `flows` are the fields of `Member`."""
    keys, times = text_keys(flows["host"]), flows["ts"].to_numpy()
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
