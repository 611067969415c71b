"""The conditions of rules and verdicts, and what each of them reads of a record."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import polars as pl

from pipeline.alerts.matching.scales import DomainScale, NetworkScale, PortScale, Scale, TextScale
from pipeline.records.kinds import FLOWS, KDD_ROWS
from pipeline.records.schema import INBOUND


class Condition(NamedTuple):
    """A record meets it if any of the columns has any of the values that are named."""

    scale: Callable[[Collection[str]], Scale]
    columns: tuple[pl.Expr, ...]


class Pattern(NamedTuple):
    """Matches the records that meet all of its conditions."""

    id: str  # the id of the rule or the verdict
    values: Mapping[str, Collection[str]]  # by the name of the condition
    until: float = float("inf")  # in event time


def _texts(*columns: str | pl.Expr) -> Condition:
    return Condition(TextScale, tuple(pl.col(c) if isinstance(c, str) else c for c in columns))


_SOURCE, _DESTINATION = pl.col("src_ip"), pl.col("dst_ip")
# Where the peer is a domain that was looked up, the other end is only the resolver.
_PEER_ADDRESS = pl.when(pl.col("peer").ne_missing(pl.col("query_domain"))).then(
    pl.when(INBOUND).then(_SOURCE).otherwise(_DESTINATION)
)
_SIDE = pl.when(INBOUND).then(pl.lit(" in")).otherwise(pl.lit(" out"))
_NAME = pl.when("lookup").then("query").otherwise("server_name")

FLOW_CONDITIONS = {
    "source": Condition(NetworkScale, (_SOURCE,)),
    "destination": Condition(NetworkScale, (_DESTINATION,)),
    "network": Condition(NetworkScale, (_SOURCE, _DESTINATION)),
    "domain": Condition(DomainScale, (_NAME,)),
    "host": _texts("host", pl.col("host_name").str.to_lowercase(), "host_mac"),
    "entity": _texts("entity"),
    "device": _texts(pl.coalesce(pl.col("host_mac") + _SIDE, "entity")),
    # A verdict on an outside address holds when the logs begin to give it a name. An inside peer is
    # a device, and its address may pass to another.
    "peer": _texts("peer", pl.when(pl.col("direction") != "internal").then(_PEER_ADDRESS)),
    "peer_network": Condition(NetworkScale, (_PEER_ADDRESS,)),
    "port": Condition(PortScale, (pl.when(pl.col("proto").ne_missing("icmp")).then("dst_port"),)),
    "port_name": _texts(FLOWS.port_name),
    "kind": _texts("kind"),
    "zone": _texts("src_zone", "dst_zone"),
    "protocol": _texts("proto"),
    "direction": _texts("direction"),
}
KDD_CONDITIONS = {
    "entity": _texts("entity"),
    "port_name": _texts(KDD_ROWS.port_name),
    "kind": _texts("kind"),
}
