"""Zeek's connection log, as Zeek writes it and as Filebeat renames it."""

from dataclasses import replace

import polars as pl
from polars import coalesce, col, lit, when

from pipeline.records.conn_state import TCP
from pipeline.records.formats.format import ICMP_PORTS, Format, same

# Logs of connections that are still open, from the packages zeek-open-connections and
# zeek-long-connections.
OPEN_LOGS = "open_conn|conn_long"

_SEGMENT = 65_535  # bytes in a packet, where the network card joins or splits segments
_WINDOW = 4 << 20  # bytes that the sensor can have missed for each packet that it saw
_HEADERS = 40  # bytes of IP and TCP, at least


def _payload(side: str, other: str) -> pl.Expr:
    """Zeek counts TCP's bytes by sequence numbers, which a stray packet can move by gigabytes.

    A count stands if the packets seen, the other side's ACKs and the reported gaps allow for it.
    Otherwise it is what the packets held.
    """
    counted, packets = col(f"{side}_bytes"), col(f"{side}_packets")
    answers = col(f"{other}_packets")
    seen = coalesce(col(f"{side}_ip_bytes"), packets * _SEGMENT)
    missed = col("missed_bytes").fill_null(0).clip(0, (packets + answers) * _WINDOW)
    impossible = TCP & (packets + answers > 0) & (counted > seen + answers * _SEGMENT + missed)
    return when(impossible).then((seen - packets * _HEADERS).clip(0)).otherwise(counted)


def _history(pattern: str) -> pl.Expr:
    """Capitals stand for the client: SYN, SYN-ACK (H), pure ACK, data, FIN and reset."""
    return col("history").str.contains(pattern)


_FACTS = {
    "saw handshake": _history("[Sh]"),
    # Nobody acknowledges a handshake or data unless the other side is there.
    "client heard": _history("[SD].*A|A.*D"),
    "server heard": _history("h.*[ad]|d.*a|a.*d"),
    # `C` is a packet with a bad checksum, of which nothing is known.
    "no request": _history("[HRhrfa]") & ~_history("[SADFIQCd]"),
}
_REPLIES_UNSEEN = (col("dst_packets") == 0) & coalesce(
    "client heard", (col("conn_state") == "SH") & (col("src_bytes") > 0)
)
_REQUESTS_UNSEEN = (col("src_packets") == 0) & col("server heard")

_DERIVED = {
    "proto": when(col("proto") == "unknown_transport", col("ip_proto") != "65535")
    .then("ip_proto")
    .otherwise("proto"),
    "midstream": TCP
    & coalesce(~col("saw handshake"), col("conn_state").is_in(["OTH", "RSTRH", "SHR"])),
    "half_seen": TCP & (_REPLIES_UNSEEN | _REQUESTS_UNSEEN),
    "stray": TCP & col("no request") & ~_REQUESTS_UNSEEN,
}

ZEEK = Format(
    "zeek",
    "zeek",
    marks="conn_state|orig_bytes|resp_bytes|orig_pkts|resp_pkts",
    names={
        **same("duration proto service conn_state history missed_bytes ip_proto label"),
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
        "src_mac": "orig_l2_addr",
        "dst_mac": "resp_l2_addr",
        "observer": "_system_name",
        "attack": "detailed-label",
        "src_ip_bytes": "orig_ip_bytes",
        "dst_ip_bytes": "resp_ip_bytes",
        "log": "_path|@stream",
    },
    derived={
        "src_bytes": _payload("src", "dst"),
        "dst_bytes": _payload("dst", "src"),
        "open": col("log").str.contains(OPEN_LOGS),
        **_DERIVED,
    },
    facts=_FACTS,
)
ZEEK_OPEN = replace(ZEEK, derived={**ZEEK.derived, "open": lit(True)})

ZEEK_ECS = Format(
    "zeek",
    "zeek-filebeat",  # Filebeat keeps the bytes of whole packets, not Zeek's payload counts
    marks="zeek.connection.state|zeek.connection.history|zeek.connection.missed_bytes",
    names={
        # Until Elasticsearch has ingested a record, `@timestamp` is when Filebeat read it.
        "ts": "zeek.connection.ts|event.start|@timestamp",
        "duration": "temp.duration|zeek.connection.duration",
        "history": "zeek.connection.history",
        "ip_proto": "zeek.connection.ip_proto",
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
        "src_mac": "source.mac",
        "dst_mac": "destination.mac",
        "observer": "observer.name|host.name",
    },
    derived={"duration": coalesce("duration", col("ticks") / 1e9), **_DERIVED, **ICMP_PORTS},
    facts=_FACTS,
)
