"""The two searches over hosts: the least probable path of new hops, and the usual path."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.alerts.chain import MAX_HOPS
from pipeline.arrays import Floats, Integers
from pipeline.paths import SearchSpace, best_costs, reduce, search
from pipeline.relations.index import ESTABLISHED_AFTER


class Links(NamedTuple):
    """Hop `after[i]` may continue hop `before[i]`, and then adds `surprise[i]` nats to a path."""

    before: Integers
    after: Integers
    surprise: Floats


def surprise_through(starts: Floats, links: Links) -> Floats:
    """For each link, the surprise of the least probable path that takes it.

    `starts` is each hop's surprise as the first of a path.
    """
    onward = Links(links.after, links.before, links.surprise)
    origin = len(starts)
    up_to, after = (
        best_costs(space, origin, MAX_HOPS)[0]
        for space in (_space(starts, links), _space(np.zeros(origin), onward))
    )
    through: Floats = up_to[links.before] + links.surprise + after[links.after]
    return through


def least_probable(starts: Floats, links: Links) -> tuple[list[int], float]:
    """The hops of the least probable path that ends with a link, and its surprise."""
    origin, goal = len(starts), len(starts) + 1
    path = search(_space(starts, links), origin, goal, hops=MAX_HOPS + 1).path
    assert path
    return [hop for hop in path.states if hop < origin], path.cost


def _space(starts: Floats, links: Links) -> SearchSpace:
    """The hops are its states. Two more are the origin of every path, and its goal.

    A path may wait at the origin for free, so a search of k hops also finds the shorter ones.
    """
    origin, goal = len(starts), len(starts) + 1
    last = np.unique(links.after)
    return reduce(
        "min-prod",
        np.concatenate([links.before, np.full(origin + 1, origin), last]),
        np.concatenate([links.after, np.arange(origin + 1), np.full(len(last), goal)]),
        np.exp(-np.concatenate([links.surprise, starts, np.zeros(1 + len(last))])),
        states=goal + 1,
    )


def usual_path(relations: pl.DataFrame, ends: Sequence[str], before: float) -> list[str]:
    """The most probable path over the inside relations that were established by that time.

    A hop is as probable as its share of its source's connections.
    """
    known = pl.col("trained") | (
        pl.col("flagged").is_null() & (pl.col("first") + ESTABLISHED_AFTER <= before)
    )
    pairs = (
        relations.filter(known, "answered", direction="internal")
        .group_by("client", "server")
        .agg(pl.col("connections").cast(float).sum())
        .sort("client", "server")
    )
    hosts = pl.concat([pairs["client"], pairs["server"]]).unique().sort()
    if not set(ends) <= set(hosts) or ends[0] == ends[1]:
        return []
    shares = pairs.select(pl.col("connections") / pl.col("connections").sum().over("client"))
    clients, servers = (hosts.search_sorted(pairs[name]) for name in ("client", "server"))
    space = reduce("max-prod", clients, servers, shares.to_series().fill_nan(0), states=len(hosts))
    source, target = hosts.search_sorted(pl.Series(ends))
    path = search(space, source, target, algorithm="ucs").path
    return hosts.gather(list(path.states)).to_list() if path else []
