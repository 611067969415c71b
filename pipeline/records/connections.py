"""Which end of a row is the client, judged from that row alone.

A reply is turned round before it is given an entity, so that it reaches the same one as its
request without waiting for it. `detector.tracking.assembly` then joins the two.
"""

import polars as pl

from pipeline.columns import extended, without
from pipeline.records.conn_state import RESET_ALONE, SYN_ALONE, UNANSWERED
from pipeline.records.ports import CLIENT_RANK, server_rank
from pipeline.records.schema import ONE_WAY

_SIDES = ("ip", "port", "bytes", "packets", "local")
# ICMP's replies, with the type of their request: echo, timestamp, mask, and IPv6's echo.
_ICMP_REQUESTS = {0: 8, 14: 13, 18: 17, 129: 128}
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


def oriented(flows: pl.DataFrame) -> pl.DataFrame:
    """Make the client the source of every row, and add `turned` for the rows that changed."""
    flows = without(flows, "turned")
    if not (flows["midstream"].any() or flows["dst_bytes"].has_nulls()):
        return extended(flows, turned=pl.repeat(False, len(flows), eager=True))
    flows = flows.with_columns(turned=_is_reply().fill_null(False))
    if not flows["turned"].any():
        return flows
    swapped = {
        f"{end}_{name}": pl.when("turned").then(f"{other}_{name}").otherwise(f"{end}_{name}")
        for end, other in (("src", "dst"), ("dst", "src"))
        for name in _SIDES
    }
    # ICMP has a type and a code in place of ports.
    icmp = pl.col("turned") & (pl.col("proto") == "icmp")
    request = pl.col("src_port").replace(_ICMP_REQUESTS)
    swapped["src_port"] = pl.when(icmp).then(request).otherwise(swapped["src_port"])
    swapped["dst_port"] = pl.when(icmp).then("dst_port").otherwise(swapped["dst_port"])
    return flows.with_columns(**swapped)


def _is_reply() -> pl.Expr:
    source, destination = pl.col("src_port"), pl.col("dst_port")
    source_rank, destination_rank = server_rank(source), server_rank(destination)
    # Between like ports any rule will do that turns exactly one of the two directions.
    lower = (source < destination) | ((source == destination) & _answers_from_outside())
    from_server = (source_rank < destination_rank) | ((source_rank == destination_rank) & lower)
    flags, lone = pl.col("conn_state"), pl.col("src_packets") == 1
    # Clients reset idle connections too, so a lone reset is a refusal only between like ports.
    refusal = lone & (flags == "RA") & (source_rank == destination_rank)
    one_way = (
        pl.when(pl.col("proto") == "icmp")
        .then(source.is_in(list(_ICMP_REQUESTS)))
        .when(flags.is_in(SYN_ALONE))
        .then(False)
        .when(refusal | (lone & (flags == "SA")))
        .then(True)
        .otherwise(pl.col("proto").is_in(["tcp", "udp"]) & from_server)
    )
    # A sensor that missed the handshake has guessed. It is overruled only where ports are clear.
    guessed = pl.col("midstream") & (source_rank < CLIENT_RANK) & (destination_rank == CLIENT_RANK)
    return pl.when(ONE_WAY).then(one_way).otherwise(guessed) & ~TO_GROUP & ~TO_SUBNET


def _answers_from_outside() -> pl.Expr:
    """With one port at both ends, as NTP has, the client is the private or the higher address."""
    source, destination = pl.col("src_ip"), pl.col("dst_ip")
    private = r"^(10\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|f[cd][0-9a-f]{2}:|fe80:)"
    ours, theirs = source.str.contains(private), destination.str.contains(private)
    return pl.when(ours == theirs).then(source < destination).otherwise(theirs)
