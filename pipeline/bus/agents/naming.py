"""Names on the bus. A sighting travels among its client's flows to `update`, which joins them.

No flow waits for its name. Sensors write a name before the flow that it belongs to, and one that
comes late still counts if it comes in the same round.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Integers
from pipeline.bus.agents.block_types import ARRIVAL, ONLY_FOR_ASSIGN, SIGHTING, as_read
from pipeline.bus.agents.columns import SOURCE, stamped
from pipeline.bus.delivery.frames import reordered, stacked
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import identify, keyed, with_peers
from pipeline.identity.ends import Holdings
from pipeline.identity.names import Names
from pipeline.identity.names.joining import join_shares
from pipeline.keys import mix, text_keys
from pipeline.lookup import Lookup
from pipeline.records.networks import home_networks
from pipeline.records.schema import (
    ANSWER,
    LEASE,
    LOOKUP,
    NO_FLOWS,
    NO_SIGHTINGS,
    QUESTION,
    SIGHTING_SCHEMA,
    completed,
)

_DEVICES = ("src_device", "dst_device", "host_mac", "host_name")
_OF_SIGHTINGS = {*SIGHTING_SCHEMA, *_DEVICES, *SOURCE, *ARRIVAL}  # all others are null, or unused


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


def joined(
    parts: Sequence[tuple[Names, pl.DataFrame]], order_of: Callable[[pl.DataFrame], Integers]
) -> pl.DataFrame:
    """The flows among each part's rows, with their names. Lookups may add rows.

    `order_of` gives the order of one part's rows. All else is done for all parts at once, since
    each step on a wide frame has a high fixed cost.
    """
    sizes = np.array([len(rows) for _, rows in parts])
    owners, starts = np.repeat(np.arange(len(parts)), sizes), sizes.cumsum() - sizes
    order = np.concatenate([order_of(rows) for _, rows in parts]) + starts[owners]
    mixed = stacked([rows for _, rows in parts]).rechunk()
    if "sighting" in mixed:
        is_flow = mixed["sighting"].is_null().to_numpy()[order]
        flows, sightings, before = _parted(mixed, order, is_flow, owners)
    else:
        is_flow = np.ones(len(mixed), bool)
        flows, sightings, before = reordered(mixed, order), NO_SIGHTINGS, order[:0]
    flow_ranges, sighting_ranges = (
        pairwise(np.searchsorted(owners[marked], np.arange(len(parts) + 1)).tolist())
        for marked in (is_flow, ~is_flow)
    )
    shares = [
        names.share(flows[first:end], sightings[slice(*own)], before[slice(*own)] - first)
        for (names, _), (first, end), own in zip(parts, flow_ranges, sighting_ranges, strict=True)
    ]
    return join_shares(shares)


def assigned_anew(model: Model, named: pl.DataFrame, epoch: int) -> pl.DataFrame:
    """Give named flows their peers, and `assign` the rows that lookups added."""
    added = named["sensor"].is_null()
    if not added.any():
        return with_peers(named)
    lookups = as_read(named.filter(added).with_columns(sensor=pl.lit(model.sensor)))
    lookups = stamped(without(assign(model, lookups), *ONLY_FOR_ASSIGN), epoch, model)
    if added.all():
        return lookups
    order = np.arange(len(named))
    order[added.to_numpy()] = len(named) + np.arange(len(lookups))
    return reordered(pl.concat([with_peers(named), lookups], how="diagonal"), order)


def _parted(
    mixed: pl.DataFrame, order: Integers, is_flow: Flags, owners: Integers
) -> tuple[pl.DataFrame, pl.DataFrame, Integers]:
    """The flows, the sightings, and the place of the flow before which each sighting counts.

    That is the next flow or, if it came earlier, the first flow with the same id and owner.
    """
    flows = without(mixed, *SIGHTING)[order[is_flow]]
    if flows.is_empty():
        flows = NO_FLOWS.hstack(flows["partition", "offset", *ARRIVAL])
    ids = mix(text_keys(mixed["id"])[order], owners)
    of_flows = Lookup(ids[is_flow])
    firsts = of_flows.firsts
    sighted, found = order[~is_flow], of_flows.find(ids[~is_flow])
    found[mixed["id"].is_null().to_numpy()[sighted]] = -1
    before = np.minimum(is_flow.cumsum()[~is_flow], np.append(firsts, len(flows))[found])
    turns = np.argsort(before, kind="stable")
    narrow = mixed[[name for name in mixed.columns if name in _OF_SIGHTINGS]]
    return flows, narrow[sighted[turns]], before[turns]
