"""Suricata logs a DNS query and its response apart. The query counts only if no response comes."""

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import DAY
from pipeline.identity.ends import merged_places
from pipeline.keys import mix, text_keys
from pipeline.records.schema import LOOKUP, QUESTION

PATIENCE = 10.0  # seconds, by the records' times, for which a query waits for its response
MAX_WAITING = 50_000  # queries; with more, the oldest stops waiting
_ANSWERED, _WAITING = -1, -2


def settled(
    waiting: pl.DataFrame, flows: pl.DataFrame, sightings: pl.DataFrame, before: Integers
) -> tuple[pl.DataFrame, Integers, pl.DataFrame]:
    """The sightings with each query that has waited in vain as a lookup, and without the other
    queries; the flow that follows each; and the queries that still wait."""
    if waiting.is_empty() and not (sightings["sighting"] == QUESTION).any():
        return sightings, before, waiting
    sightings = pl.concat([waiting, sightings], how="diagonal_relaxed")
    before = np.append(np.zeros(len(waiting), np.int64), before)
    flow_places, places = merged_places(before, len(flows))
    times, keys = np.empty(len(flows) + len(places)), np.zeros(len(flows) + len(places), np.uint64)
    asks, responds = np.zeros((2, len(times)), bool)
    times[flow_places] = (flows["ts"] + flows["duration"].fill_null(0)).to_numpy()
    times[places] = sightings["ts"].to_numpy()
    keys[places] = mix(*(text_keys(sightings[name]) for name in ("src_ip", "id", "server_name")))
    asks[places], responds[places] = (sightings["sighting"] == kind for kind in (QUESTION, LOOKUP))
    due = _due(times, np.unique(keys, return_inverse=True)[1], asks, responds, len(waiting))[places]
    kept = np.flatnonzero(due >= 0)
    kept = kept[np.argsort(due[kept], kind="stable")]
    ready = sightings[kept].with_columns(pl.col("sighting").replace(QUESTION, LOOKUP))
    return ready, np.searchsorted(flow_places, due[kept]), sightings.filter(due == _WAITING)


@compiled
def _due(times: Floats, queries: Integers, asks: Flags, responds: Flags, earlier: int) -> Integers:
    """The place before which each row is due. The first `earlier` are queries that wait already.

    In `queries`, a query and its response have the same number.
    """
    due, queue = np.arange(len(times)), np.flatnonzero(asks)
    asked_at = np.full(len(times), -1)  # by number: the place of the query that waits
    head = tail = 0
    for place in range(len(times)):
        while head < tail and place >= earlier:
            oldest = queue[head]
            if due[oldest] == _WAITING:
                # A query with a wrong time, far ahead, must not hold up the others.
                waited = times[place] - times[oldest]
                if -DAY < waited <= PATIENCE and tail - head <= MAX_WAITING:
                    break
                due[oldest], asked_at[queries[oldest]] = place, -1
            head += 1
        query = queries[place]
        tail += asks[place]
        if asks[place] and asked_at[query] >= 0:  # it was sent again
            due[place] = _ANSWERED
        elif asks[place]:
            due[place], asked_at[query] = _WAITING, place
        elif responds[place] and asked_at[query] >= 0:
            due[asked_at[query]], asked_at[query] = _ANSWERED, -1
    return due
