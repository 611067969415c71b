"""What a host is for, judged by whom it serves and whom it calls."""

import polars as pl

from pipeline.records.conn_state import SYN_BYTES
from pipeline.records.schema import INBOUND
from pipeline.words import counted

NAMED_PORTS = 5  # in the phrase on a role
# A port with one client is a service only if that client has used it in this many hours.
MIN_HOURS_OF_ONE_CLIENT = 3


def served_ports(as_server: pl.DataFrame) -> pl.DataFrame:
    """The ports on which the host gave its clients data, and not merely answered a scanner."""
    tcp, succeeded = (
        pl.col("port").str.starts_with("tcp/"),
        pl.col("connections") - pl.col("failed"),
    )
    # Flow exporters count headers, so a bare handshake has some bytes too.
    data = (pl.max_horizontal("sent", "received") > 2 * SYN_BYTES * succeeded * tcp).fill_null(True)
    used = (succeeded > 0) & data & (pl.col("port") != "icmp")
    is_scanner = (~used).sum().over("peer") > used.sum().over("peer") + 1
    ports = (
        as_server.with_columns(scanner=is_scanner)
        .filter(used)
        .group_by("port")
        .agg(
            lasting=((~pl.col("scanner")).sum() > 1)
            | (~pl.col("scanner") & (pl.col("hours") >= MIN_HOURS_OF_ONE_CLIENT)).any(),
            clients=pl.len(),
            from_outside=INBOUND.sum(),
        )
    )
    return ports.filter("lasting").drop("lasting").sort("clients", "port", descending=[True, False])


def describe_role(as_client: pl.DataFrame, serves: pl.DataFrame) -> str:
    parts = []
    if len(serves):
        ports = ", ".join(serves["port"][:NAMED_PORTS])
        more = f" and {len(serves) - NAMED_PORTS:,} more" if len(serves) > NAMED_PORTS else ""
        parts.append(f"server on {ports}{more}")
    answered = pl.col("failed") < pl.col("connections")
    peers = as_client.filter(answered, pl.col("direction") != "multicast").unique("peer")
    if len(peers):
        inside = int(peers["direction"].is_in(["internal", "inbound"]).sum())
        outside = counted(len(peers) - inside, "outside peer")
        parts.append(f"client of {inside:,} inside and {outside}")
    return "; ".join(parts) or "none yet"
