"""Which end of a row is the client, judged from that row alone.

A reply is turned round before it is given an entity, so that it reaches the same one as its
request without waiting for it. `detector.tracking.assembly` then joins the two.
"""

import numpy as np
import polars as pl

from pipeline.columns import extended, without
from pipeline.records.conn_state import (
    EMPTY_DATAGRAMS,
    ICMP,
    ICMP_NOTICE,
    RESET_ALONE,
    SYN_ALONE,
    SYN_BYTES,
    TCP,
    UNANSWERED,
)
from pipeline.records.ports import CLIENT_RANK, DNS_PORT, SYSTEM_PORTS, server_ranks
from pipeline.records.schema import ONE_WAY

_SIDES = ("ip", "port", "bytes", "packets", "local", "device")
# ICMP's replies, with the type of their request: echo, timestamp, mask, and IPv6's echo.
_ICMP_REQUESTS = {0: 8, 14: 13, 18: 17, 129: 128}
# ICMP notices that carry more than this in one row are a tunnel or a flood.
_MAX_NOTICE_BYTES = 1_000_000
_MULTICAST = r"^(22[4-9]\.|23\d\.|ff[0-9a-f]{2}:|255\.255\.255\.255$)"

# Over a batch: sent to a group. A subnet's mask is unknown, so its broadcast address is taken to
# be one that ends in 255 and never answers a datagram.
TO_GROUP = pl.col("dst_ip").str.contains(_MULTICAST)
TO_SUBNET = (
    pl.col("dst_ip").str.ends_with(".255")
    & (pl.col("proto") == "udp")
    & (pl.coalesce("dst_packets", "dst_bytes", 0) == 0)
).fill_null(False)
# Over oriented rows. A reply shows that the server spoke, unless it only refused.
FAILED = (
    pl.when("turned")
    .then(pl.col("conn_state").is_in(RESET_ALONE).fill_null(False))
    .otherwise(UNANSWERED)
)
_ONLY_HEADERS = pl.coalesce("src_bytes", "dst_bytes") <= SYN_BYTES * pl.coalesce(
    "src_packets", "dst_packets"
)
# A one-way flow of a server's SYN-ACKs or a client's resets. Any request is in another row.
# A server's refusal still counts as an attempt, since exporters often lack its SYN.
_BACKSCATTER = (
    TCP
    & _ONLY_HEADERS
    & pl.when("turned")
    .then(pl.col("conn_state") == "SA")
    .otherwise(pl.col("conn_state").is_in(RESET_ALONE))
)
# Over oriented rows: the row does not show that its source contacted anybody of its own accord.
# These are ICMP errors, neighbour discovery, resets of unsolicited packets, and backscatter.
INCIDENTAL = (
    (ICMP_NOTICE & (pl.col("src_bytes").fill_null(0) <= _MAX_NOTICE_BYTES))
    | pl.col("stray")
    | _BACKSCATTER
).fill_null(False)


def _from_server() -> pl.Expr:
    """Whether the source of a one-way flow is the server."""
    source, destination = pl.col("src_port"), pl.col("dst_port")
    alike = pl.col("src_rank") == pl.col("dst_rank")
    # Between like ports any rule will do that turns exactly one of the two directions.
    lower = (source < destination) | ((source == destination) & _answers_from_outside())
    by_ports = (pl.col("src_rank") < pl.col("dst_rank")) | (alike & lower)
    flags, lone = pl.col("conn_state"), pl.col("src_packets") == 1
    # Scanners send from a service's port, mostly DNS's, to pass firewalls as replies.
    udp, low = pl.col("proto") == "udp", (source < SYSTEM_PORTS) & (destination < SYSTEM_PORTS)
    return (
        pl.when(ICMP)
        .then(source.is_in(list(_ICMP_REQUESTS)))
        .when(flags.is_in(SYN_ALONE))
        .then(False)
        .when(EMPTY_DATAGRAMS & (pl.col("src_rank") == 0) & (source < SYSTEM_PORTS))
        .then(False)
        # No DNS client asks from another service's port, so here port 53 is the scanner's.
        .when(udp & low & ((source == DNS_PORT) != (destination == DNS_PORT)))
        .then(destination == DNS_PORT)
        # Clients reset idle connections too, so a lone reset is a refusal only between like ports.
        .when(lone & ((flags == "SA") | ((flags == "RA") & alike)))
        .then(True)
        .otherwise(pl.col("proto").is_in(["tcp", "udp"]) & by_ports & ~TO_GROUP & ~TO_SUBNET)
    )


def _answers_from_outside() -> pl.Expr:
    """With one port at both ends, as NTP has, the client is the private or the higher address."""
    same_port = pl.when(pl.col("src_port") == pl.col("dst_port"))  # the others are not searched
    source, destination = same_port.then("src_ip"), same_port.then("dst_ip")
    private = r"^(10\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|f[cd][0-9a-f]{2}:|fe80:)"
    ours, theirs = source.str.contains(private), destination.str.contains(private)
    return pl.when(ours == theirs).then(source < destination).otherwise(theirs)


# A sensor that missed the handshake has guessed. It is overruled only where ports are clear.
_GUESSED_WRONGLY = (
    pl.col("midstream") & (pl.col("src_rank") < CLIENT_RANK) & (pl.col("dst_rank") == CLIENT_RANK)
)
_REPLY = pl.when(ONE_WAY).then(_from_server()).otherwise(_GUESSED_WRONGLY)
_ANY_ONE_WAY = (ONE_WAY & ~pl.col("lookup")).any()
# ICMP has a type and a code in place of ports.
_ICMP_REPLY = pl.when(pl.col("turned") & ICMP)
_AS_REQUEST = {
    "src_port": _ICMP_REPLY.then(pl.col("dst_port").replace(_ICMP_REQUESTS)).otherwise("src_port"),
    "dst_port": _ICMP_REPLY.then("src_port").otherwise("dst_port"),
}


def oriented(flows: pl.DataFrame) -> pl.DataFrame:
    """Make the client the source of every row, and add `turned` for the rows that changed."""
    flows = without(flows, "turned")
    uncounted = min(flows[name].null_count() for name in ("dst_bytes", "dst_packets"))
    one_way = uncounted > 0 and bool(flows.select_seq(_ANY_ONE_WAY).item())
    if not (one_way or flows["midstream"].any()):
        return extended(flows, turned=np.zeros(len(flows), bool))
    ranks = {f"{end}_rank": server_ranks(flows[f"{end}_port"]) for end in ("src", "dst")}
    rule = _REPLY if one_way else _GUESSED_WRONGLY
    turned = extended(flows, **ranks).select(rule.fill_null(False) & ~pl.col("lookup")).to_series()
    swapped = extended(flows, turned=turned)
    if turned.any():
        for end, other in (("src", "dst"), ("dst", "src")):
            for name in _SIDES:
                column = flows[f"{other}_{name}"].zip_with(turned, flows[f"{end}_{name}"])
                place = flows.get_column_index(f"{end}_{name}")
                swapped.replace_column(place, column.alias(f"{end}_{name}"))
    return swapped.with_columns(**_AS_REQUEST) if one_way else swapped
