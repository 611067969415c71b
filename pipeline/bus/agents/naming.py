"""Names on the bus. A sighting travels among its client's flows to `update`, which joins them.

No flow waits for its name. Sensors write a name before the flow that it belongs to, and one that
comes late still counts if it comes in the same round.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.agents.block_types import ARRIVAL, ONLY_FOR_ASSIGN, SIGHTING, as_read
from pipeline.bus.agents.columns import stamped
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import identify, keyed, with_peers
from pipeline.identity.ends import Holdings
from pipeline.identity.names import Names
from pipeline.identity.names.joining import Share, join_shares
from pipeline.keys import text_keys
from pipeline.lookup import Lookup
from pipeline.records.networks import home_networks
from pipeline.records.schema import (
    ANSWER,
    LEASE,
    LOOKUP,
    NO_FLOWS,
    NO_SIGHTINGS,
    QUESTION,
    completed,
)


def with_shared_devices(
    holdings: Holdings,
    flows: pl.DataFrame | None,
    sightings: pl.DataFrame | None,
    home_net: Sequence[str],
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """Give a round's rows their devices, by which they are routed. Its leases go no further."""
    if flows is not None and "ts" not in flows:
        return flows, sightings
    given = NO_SIGHTINGS if sightings is None else sightings.sort("ts", maintain_order=True)
    named, sighted = holdings.join(
        NO_FLOWS if flows is None else flows,
        given,
        np.zeros(len(given), np.int64),
        home_net,
    )
    if len(sighted):
        sighted = sighted.filter(pl.col("sighting") != LEASE)
    return named if len(named) else None, sighted if len(sighted) else None


def routed(sightings: pl.DataFrame, home_net: Sequence[str]) -> pl.DataFrame:
    """Add the `key` and `shard` of each one's client.

    A lookup from outside belongs to the resolver that received it, so its row is made there. The
    sensor may mark its client as local all the same, and therefore that also gets the answers.
    """
    client = pl.coalesce("src_device", "src_ip") if "src_device" in sightings else pl.col("src_ip")
    rows = sightings.with_columns(entity=client + " out")
    asks = rows["sighting"].is_in([LOOKUP, QUESTION])
    if (
        foreign := asks & pl.Series(~home_networks(tuple(home_net)).contains(rows["src_ip"]))
    ).any():
        asked = rows.filter(foreign)
        owners = identify(completed(asked.with_columns(lookup=True)), home_net)["entity"]
        moved = owners != asked["entity"]
        copies = asked.filter(moved, sighting=LOOKUP).with_columns(sighting=pl.lit(ANSWER))
        rows = pl.concat([rows.filter(~foreign), asked.with_columns(owners), copies])
    return keyed(rows).drop("entity", "sensor").with_columns(duration=pl.lit(None, pl.Float64))


def joined(names: Names, rows: pl.DataFrame) -> pl.DataFrame:
    """The flows among `rows`, which are in order, with their names. Lookups may add rows."""
    return join_shares([share_of(names, rows)])


def share_of(names: Names, rows: pl.DataFrame) -> Share:
    if "sighting" not in rows:
        return names.share(rows)
    is_flow = rows["sighting"].is_null()
    flows, sightings = without(rows.filter(is_flow), *SIGHTING), rows.filter(~is_flow)
    if flows.is_empty():
        flows = NO_FLOWS.hstack(flows.select("partition", "offset", *ARRIVAL))
    before = np.minimum(is_flow.cum_sum().filter(~is_flow).to_numpy(), _own_flows(flows, sightings))
    order = np.argsort(before, kind="stable")
    return names.share(flows, sightings[order], before[order])


def assigned_anew(model: Model, named: pl.DataFrame, epoch: int) -> pl.DataFrame:
    """Give named flows their peers, and `assign` the rows that lookups added."""
    added = named["sensor"].is_null()
    if not added.any():
        return with_peers(named)
    lookups = as_read(named.filter(added).with_columns(sensor=pl.lit(model.sensor)))
    lookups = stamped(without(assign(model, lookups), *ONLY_FOR_ASSIGN), epoch, model)
    if added.all():
        return lookups
    order = np.argsort(np.append((~added).arg_true(), added.arg_true()))
    return pl.concat([with_peers(named.filter(~added)), lookups], how="diagonal")[order]


def _own_flows(flows: pl.DataFrame, sightings: pl.DataFrame) -> Integers:
    """For each sighting, the place of the first flow with its id, or else the end."""
    ids, wanted = (text_keys(rows["id"]) for rows in (flows, sightings))
    keys, firsts = np.unique(ids, return_index=True)
    found = Lookup(keys).find(wanted)
    found[sightings["id"].is_null().to_numpy()] = -1
    return np.append(firsts, len(flows))[found]
