"""Names on the bus. A sighting travels among its client's flows to `update`, which joins them.

No flow waits for its name. Sensors write a name before the flow that it belongs to, and one that
comes late still counts if it comes in the same round.
"""

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.agents.block_types import ARRIVAL, SIGHTING, SPENT, as_read
from pipeline.bus.agents.columns import stamped
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import assign
from pipeline.detector.tracking.entities import keyed, with_peers
from pipeline.identity.names import Names
from pipeline.records.schema import FLOW_SCHEMA, LEASE


def routed(sightings: pl.DataFrame) -> pl.DataFrame:
    """Add the `key` and `shard` of each one's client. A lease also names what a host receives."""
    ways = ((sightings, " out"), (sightings.filter(sighting=LEASE), " in"))
    both = pl.concat(rows.with_columns(entity=pl.col("src_ip") + way) for rows, way in ways)
    return keyed(both).drop("entity", "sensor").with_columns(duration=pl.lit(None, pl.Float64))


def joined(names: Names, rows: pl.DataFrame) -> pl.DataFrame:
    """The flows among `rows`, which are in order, with their names. Lookups may add rows."""
    if "sighting" not in rows:
        return names.join(rows)
    is_flow = rows["sighting"].is_null()
    flows, sightings = rows.filter(is_flow).drop(SIGHTING), rows.filter(~is_flow)
    if flows.is_empty():
        flows = FLOW_SCHEMA.to_frame().hstack(flows.select("partition", "offset", *ARRIVAL))
    before = np.minimum(is_flow.cum_sum().filter(~is_flow).to_numpy(), _own_flows(flows, sightings))
    order = np.argsort(before, kind="stable")
    return names.join(flows, sightings[order], before[order])


def assigned_anew(model: Model, named: pl.DataFrame, epoch: int) -> pl.DataFrame:
    """Give named flows their peers, and `assign` the rows that lookups added."""
    added = named["sensor"].is_null()
    if not added.any():
        return with_peers(named)
    lookups = as_read(named.filter(added).with_columns(sensor=pl.lit(model.sensor)))
    lookups = stamped(without(assign(model, lookups), *SPENT), epoch, model)
    if added.all():
        return lookups
    order = np.argsort(np.append((~added).arg_true(), added.arg_true()))
    return pl.concat([with_peers(named.filter(~added)), lookups], how="diagonal")[order]


def _own_flows(flows: pl.DataFrame, sightings: pl.DataFrame) -> Integers:
    """For each sighting, the place of the first flow with its id, or else the end."""
    places = flows.select("id", place=pl.row_index()).unique("id", keep="first")
    found = sightings.select("id").join(places, "id", how="left", maintain_order="left")
    return found["place"].fill_null(len(flows)).to_numpy().astype(np.int64)
