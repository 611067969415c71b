"""Zeek's connection log, as Zeek writes it and as Filebeat renames it."""

from polars import col

from pipeline.records.formats.format import ICMP_PORTS, Format, same

ZEEK = Format(
    "zeek",
    "zeek",
    marks="conn_state|orig_bytes|resp_bytes|orig_pkts|resp_pkts",
    names={
        **same("duration proto service conn_state label"),
        "ts": "ts|@timestamp",
        "src_ip": "id.orig_h|orig_h",
        "src_port": "id.orig_p|orig_p",
        "dst_ip": "id.resp_h|resp_h",
        "dst_port": "id.resp_p|resp_p",
        "src_bytes": "orig_bytes",
        "dst_bytes": "resp_bytes",
        "src_packets": "orig_pkts",
        "dst_packets": "resp_pkts",
        "id": "uid",
        "src_local": "local_orig",
        "dst_local": "local_resp",
        "observer": "_system_name",
        "attack": "detailed-label",
    },
)

ZEEK_ECS = Format(
    "zeek",
    "zeek-filebeat",  # Filebeat keeps the bytes of whole packets, not Zeek's payload counts
    marks="zeek.connection.state|zeek.connection.history|zeek.connection.missed_bytes",
    names={
        "ts": "@timestamp",
        "ticks": "event.duration",
        "src_ip": "source.ip|source.address",
        "src_port": "source.port",
        "dst_ip": "destination.ip|destination.address",
        "dst_port": "destination.port",
        "icmp_type": "zeek.connection.icmp.type",
        "icmp_code": "zeek.connection.icmp.code",
        "proto": "network.transport",
        "service": "network.protocol|network.application",
        "conn_state": "zeek.connection.state",
        "src_bytes": "zeek.connection.orig_bytes|source.bytes",
        "dst_bytes": "zeek.connection.resp_bytes|destination.bytes",
        "src_packets": "source.packets",
        "dst_packets": "destination.packets",
        "id": "zeek.session_id|event.id",
        "src_local": "zeek.connection.local_orig",
        "dst_local": "zeek.connection.local_resp",
        "observer": "observer.name|host.name",
    },
    derived={"duration": col("ticks") / 1e9, **ICMP_PORTS},
)
