"""A batch's flagged records, summed into one activity for each episode and kind."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.kinds import KIND_NAMES
from pipeline.records.kinds import kind_of_batch
from pipeline.signals.activity import COUNTED, Activity, commonest
from pipeline.signals.registry import QUOTED

Places = NDArray[np.intp]

_OBSERVED = ("start", "end", "unanswered")


class Summary(NamedTuple):
    """One activity of one run, as far as one batch shows it."""

    episode: int
    entity: str
    ends: float  # the event time at which the run ends if nothing follows
    peak_row: int  # in the batch
    activity: Activity


def summarise(
    records: pl.DataFrame, kinds: NDArray[np.uint8], flagged: Places
) -> Iterator[Summary]:
    """In NumPy, since a Polars query has a high fixed cost."""
    kind = kind_of_batch(records)
    if flows := kind.has_hosts:
        records = records.hstack(records.select(**{n: kind.observed[n] for n in _OBSERVED}))
    quoted = QUOTED if flows else ()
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
    columns = ["entity", "number", "score", *kind.sample, *quoted]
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
    if flows:
        failed = records["unanswered"].to_numpy()[order]
        fields["failed"] = np.add.reduceat(failed, starts, dtype=int).tolist()
        fields["peers"] = _tallies(records[["peer"]][order], groups, pl.col("peer"))
    highest = {name: reduced(np.maximum, name) for name in quoted}
    ends = reduced(np.maximum, "episode_end")
    for group, row in enumerate(places[1].tolist()):
        activity = Activity(**{name: values[group] for name, values in fields.items()})
        activity.highest = {name: values[group] for name, values in highest.items()}
        yield Summary(int(episodes[row]), activity.peak["entity"], ends[group], row, activity)


def _tallies(values: pl.DataFrame, groups: Places, name: pl.Expr) -> list[dict[str, int]]:
    counts = values.hstack([pl.Series("group", groups)]).group_by(pl.all()).len()
    if len(counts) > COUNTED:
        ranked = counts.sort("len", *values.columns, descending=True)
        counts = ranked.group_by("group").head(COUNTED + 1)
    tallies = [Counter[str]() for _ in range(groups[-1] + 1)]
    for group, value, count in counts.select("group", name, "len").iter_rows():
        tallies[group][value] += count
    return [commonest(tally) for tally in tallies]
