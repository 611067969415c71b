"""Whose record it is. An entity is the thing whose sequence of states is modelled."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.columns import extended, without
from pipeline.keys import text_keys
from pipeline.records.connections import TO_GROUP, TO_SUBNET, oriented
from pipeline.records.kinds import kind_of_batch
from pipeline.records.networks import home_networks
from pipeline.records.schema import INBOUND, KDD

SHARDS = 48  # entities are divided into this many groups, which partitions then share out

_DOMAIN = pl.when(pl.col("direction").is_in(["outbound", "external"])).then("domain")
_SOURCE, _DESTINATION = (pl.coalesce(f"{end}_device", f"{end}_ip") for end in ("src", "dst"))
_PEER = {
    "peer": pl.when(INBOUND).then(_SOURCE).otherwise(pl.coalesce(_DOMAIN, _DESTINATION)),
    "domain": _DOMAIN,
}
_ADDED = ("direction", "peer", "host", "entity")
# By 2 for a source at home, plus 1 for a destination at home.
_DIRECTIONS = pl.Series(["external", "inbound", "outbound", "internal", "multicast"])
_TO_HOME, _MULTICAST = 1, 4
_SIDES = pl.Series([" out", " in"])
_MARKS = {
    "src": pl.col("src_local").fill_null(False),
    "dst": pl.col("dst_local").fill_null(False),
    "group": TO_GROUP.fill_null(False),
    "subnet": TO_SUBNET,
}


def identify(records: pl.DataFrame, home_nets: Sequence[str]) -> pl.DataFrame:
    """Add `entity`, its `key` and its `shard`; for flows also `direction`, `host` and `peer`.

    Replies are turned round first. An outside server is its registered domain where the logs give
    one, and a flow through a web proxy goes out to the host that was asked for.
    A flow belongs to its source if that is at home, else to its destination if that is, else to
    its source. What a host sends and what it receives are two entities. KDD rows have no
    addresses: they keep the `entity` that the caller gave them, or else share one.
    """
    if kind_of_batch(records).has_hosts:
        records = _with_hosts(oriented(records), tuple(home_nets))
    elif "entity" not in records.columns:
        records = records.with_columns(entity=pl.lit(KDD))
    return keyed(records)


def keyed(records: pl.DataFrame) -> pl.DataFrame:
    """Add the `key` and the `shard` of each record's `entity`."""
    keys = text_keys(records["entity"])
    return extended(records, key=keys, shard=(keys % SHARDS).astype(np.uint8))


def with_peers(flows: pl.DataFrame) -> pl.DataFrame:
    """Set the `peer` of flows by their `direction` and their names."""
    if flows["proxied"].any():
        proxied = (pl.col("direction") == "internal") & pl.col("proxied")
        flows = flows.with_columns(
            direction=pl.when(proxied).then(pl.lit("outbound")).otherwise("direction")
        )
    return flows.with_columns_seq(**_PEER)


def _with_hosts(flows: pl.DataFrame, home_nets: tuple[str, ...]) -> pl.DataFrame:
    """In NumPy and on whole columns, since each part of a Polars query has a fixed cost."""
    marks = {column.name: column.to_numpy() for column in flows.select_seq(**_MARKS)}
    source, destination = (
        home_networks(home_nets).contains(flows[f"{end}_ip"]) | (marks[end] & (not home_nets))
        for end in ("src", "dst")
    )
    places = 2 * source + destination
    places[marks["group"] | (marks["subnet"] & destination)] = _MULTICAST
    inbound = pl.Series(places == _TO_HOME)
    flows = extended(without(flows, *_ADDED), direction=_DIRECTIONS[places])
    sender, receiver = _device_at(flows, "src"), _device_at(flows, "dst")
    if flows["proxied"].any() or flows["domain"].null_count() < len(flows):
        flows = with_peers(flows)
    else:
        flows = extended(flows, peer=sender.zip_with(inbound, receiver))
    host = receiver.zip_with(inbound, sender)
    return extended(flows, host=host, entity=host + _SIDES[inbound.cast(pl.UInt32)])


def _device_at(flows: pl.DataFrame, end: str) -> pl.Series:
    """The address is the device where no log tells otherwise."""
    devices, addresses = flows[f"{end}_device"], flows[f"{end}_ip"]
    if devices.null_count() == len(devices):
        return addresses
    return devices.zip_with(devices.is_not_null(), addresses)
