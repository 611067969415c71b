"""Whose record it is. An entity is the thing whose sequence of states is modelled."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from pipeline.columns import extended
from pipeline.keys import text_keys
from pipeline.records.connections import TO_GROUP, TO_SUBNET, oriented
from pipeline.records.kinds import kind_of_batch
from pipeline.records.networks import PRIVATE_NETWORKS, Networks
from pipeline.records.schema import KDD

SHARDS = 48  # entities are divided into this many groups, which partitions then share out

_INBOUND = pl.col("direction") == "inbound"
_DOMAIN = pl.when(pl.col("direction").is_in(["outbound", "external"])).then("domain")
_PEER = {
    "peer": pl.when(_INBOUND).then("src_ip").otherwise(pl.coalesce(_DOMAIN, "dst_ip")),
    "domain": _DOMAIN,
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
    return flows.with_columns(**_PEER)


def _with_hosts(flows: pl.DataFrame, home_nets: tuple[str, ...]) -> pl.DataFrame:
    def at_home(end: str) -> pl.Expr:
        listed = pl.lit(pl.Series(_networks(home_nets).contains(flows[f"{end}_ip"])))
        return listed if home_nets else listed | pl.col(f"{end}_local").fill_null(False)

    source, destination = at_home("src"), at_home("dst")
    host = pl.when(_INBOUND).then("dst_ip").otherwise("src_ip")
    direction = (
        pl.when(TO_GROUP | (TO_SUBNET & destination))
        .then(pl.lit("multicast"))
        .when(source & destination)
        .then(pl.lit("internal"))
        .when(source)
        .then(pl.lit("outbound"))
        .when(destination)
        .then(pl.lit("inbound"))
        .otherwise(pl.lit("external"))
    )
    return with_peers(flows.with_columns(direction=direction)).with_columns(
        host=host,
        entity=host + pl.when(_INBOUND).then(pl.lit(" in")).otherwise(pl.lit(" out")),
    )


@lru_cache(maxsize=4)
def _networks(home_nets: tuple[str, ...]) -> Networks:
    return Networks(home_nets or PRIVATE_NETWORKS)
