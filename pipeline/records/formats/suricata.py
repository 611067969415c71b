"""Suricata's EVE events."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl
from polars import col, lit, when

from pipeline.records import conn_state
from pipeline.records.formats.format import ELAPSED, ICMP_PORTS, Format, same


def _hexadecimal(name: str) -> pl.Expr:
    return col(name).str.to_integer(base=16, strict=False)


_EVE_NAMES = {
    **same("src_ip src_port icmp_type icmp_code proto"),
    "event": "event_type",
    "dst_ip": "dest_ip",
    "dst_port": "dest_port",
    "service": "app_proto",
    "id": "flow_id",
    "observer": "host|host.name",  # its `sensor-name`, or what a log shipper put in its place
}
_EVE_SERVICES = {"failed": None, "unknown": None, "tls": "ssl", "krb5": "krb", "dcerpc": "dce_rpc"}
_EVE_DERIVED = {"duration": ELAPSED, "service": col("service").replace(_EVE_SERVICES), **ICMP_PORTS}
_SRC_BITS, _DST_BITS = col("src bits"), col("dst bits")
_EVE_OTHERS = lit("other Suricata events")

SURICATA_NETFLOW = Format(
    "suricata",
    "suricata-netflow",
    marks="netflow.start|netflow.pkts",
    names={
        "ts": "netflow.start",
        "end": "netflow.end",
        "src_bytes": "netflow.bytes",
        "src_packets": "netflow.pkts",
        "src_flags": "tcp.tcp_flags",
        **_EVE_NAMES,
    },
    derived={"conn_state": conn_state.one_way(_SRC_BITS), **_EVE_DERIVED},
    facts={"src bits": _hexadecimal("src_flags")},
    skipped=when(col("event") != "netflow").then(_EVE_OTHERS),
)

SURICATA = Format(
    "suricata",
    "suricata",
    marks="flow.pkts_toserver|event_type+flow_id|event_type+dest_ip|event_type+stats|event_type+engine",
    names={
        "ts": "flow.start",
        "end": "flow.end",
        "src_bytes": "flow.bytes_toserver",
        "dst_bytes": "flow.bytes_toclient",
        "src_packets": "flow.pkts_toserver",
        "dst_packets": "flow.pkts_toclient",
        "src_flags": "tcp.tcp_flags_ts",
        "dst_flags": "tcp.tcp_flags_tc",
        "src_mac": "ether.src_macs",
        "dst_mac": "ether.dest_macs",
        **_EVE_NAMES,
    },
    derived={
        "conn_state": conn_state.by_protocol(
            # Suricata leaves the flags at 0 when it tracked no TCP session.
            when(_SRC_BITS + _DST_BITS > 0).then(conn_state.two_way(_SRC_BITS, _DST_BITS)),
            conn_state.ANSWERED,
        ),
        **conn_state.handshake(_SRC_BITS, _DST_BITS),
        **_EVE_DERIVED,
    },
    facts={"src bits": _hexadecimal("src_flags"), "dst bits": _hexadecimal("dst_flags")},
    # An alert carries the counters of its flow too.
    skipped=when(col("event") != "flow").then(_EVE_OTHERS),
)

# Filebeat puts an event under `suricata.eve`, and moves these fields out of it.
_ECS_NAMES = {
    "ts": "event.start",
    "end": "event.end",
    "src_ip": "source.ip|source.address",
    "src_port": "source.port",
    "dst_ip": "destination.ip|destination.address",
    "dst_port": "destination.port",
    "proto": "network.transport",
    "service": "network.protocol",
    "src_bytes": "source.bytes",
    "dst_bytes": "destination.bytes",
    "src_packets": "source.packets",
    "dst_packets": "destination.packets",
    "observer": "observer.name|host.name",
}


def from_filebeat(format: Format, marks: str, also: Mapping[str, str] = {}) -> Format:
    moved = {**_ECS_NAMES, **also}
    names = {
        field: "|".join(f"suricata.eve.{name}" for name in names.split("|"))
        + (f"|{moved[field]}" if field in moved else "")
        for field, names in format.names.items()
    }
    return replace(format, marks=marks, names=names)


SURICATA_FORMATS = (
    SURICATA_NETFLOW,
    SURICATA,
    from_filebeat(SURICATA_NETFLOW, "suricata.eve.netflow.start"),
    from_filebeat(SURICATA, "suricata.eve.event_type"),
)
