"""The formats: what each calls the fields of a record, and what follows from them."""

import polars as pl
from polars import col, lit, when

from pipeline.records import conn_state, times
from pipeline.records.fields import protocol
from pipeline.records.schema import BENIGN, KDD, KDD_FEATURES
from pipeline.records.table import Format

_ICMP = col("proto") == "icmp"
_ICMP_PORTS = {
    "src_port": when(_ICMP).then(pl.coalesce("icmp_type", "src_port")).otherwise("src_port"),
    "dst_port": when(_ICMP).then(pl.coalesce("icmp_code", "dst_port")).otherwise("dst_port"),
}
_ELAPSED = (col("end") - col("ts")) / 1e6
_ANSWERED = col("dst_packets") > 0
_DATED = {"ts": times.not_serial(col("ts"))}
_LABELS = {"label": "label", "attack": "detailed-label"}


def _hexadecimal(name: str) -> pl.Expr:
    return col(name).str.to_integer(base=16, strict=False)


def _netflow_icmp() -> dict[str, pl.Expr]:
    """NetFlow has no source port for ICMP, and 256 * type + code as the destination port."""
    packed = _ICMP & (col("src_port").fill_null(0) == 0) & (col("icmp_type").fill_null(0) == 0)
    packed &= col("dst_port").fill_null(0) > 0
    return {
        "src_port": when(packed).then(col("dst_port") // 256).otherwise(_ICMP_PORTS["src_port"]),
        "dst_port": when(packed).then(col("dst_port") % 256).otherwise(_ICMP_PORTS["dst_port"]),
    }


ZEEK = Format(
    "zeek",
    "zeek",
    marks="conn_state|orig_bytes|resp_bytes|orig_pkts|resp_pkts",
    names={
        "ts": "ts|@timestamp",
        "duration": "duration",
        "src_ip": "id.orig_h|orig_h",
        "src_port": "id.orig_p|orig_p",
        "dst_ip": "id.resp_h|resp_h",
        "dst_port": "id.resp_p|resp_p",
        "proto": "proto",
        "service": "service",
        "conn_state": "conn_state",
        "src_bytes": "orig_bytes",
        "dst_bytes": "resp_bytes",
        "src_packets": "orig_pkts",
        "dst_packets": "resp_pkts",
        "id": "uid",
        "src_local": "local_orig",
        "dst_local": "local_resp",
        "observer": "_system_name",
        **_LABELS,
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
    derived={"duration": col("ticks") / 1e9, **_ICMP_PORTS},
)

_EVE_NAMES = {
    "event": "event_type",
    "src_ip": "src_ip",
    "src_port": "src_port",
    "dst_ip": "dest_ip",
    "dst_port": "dest_port",
    "icmp_type": "icmp_type",
    "icmp_code": "icmp_code",
    "proto": "proto",
    "service": "app_proto",
    "id": "flow_id",
    "observer": "host|host.name",  # its `sensor-name`, or what a log shipper put in its place
}
_EVE_SERVICES = {"failed": None, "unknown": None, "tls": "ssl", "krb5": "krb", "dcerpc": "dce_rpc"}
_EVE_DERIVED = {
    "duration": _ELAPSED,
    "service": col("service").replace(_EVE_SERVICES),
    **_ICMP_PORTS,
}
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
    derived={"conn_state": conn_state.one_way(_hexadecimal("src_flags")), **_EVE_DERIVED},
    skipped=when(col("event") != "netflow").then(_EVE_OTHERS),
)

SURICATA = Format(
    "suricata",
    "suricata",
    marks="event_type|flow.pkts_toserver",
    names={
        "ts": "flow.start",
        "end": "flow.end",
        "src_bytes": "flow.bytes_toserver",
        "dst_bytes": "flow.bytes_toclient",
        "src_packets": "flow.pkts_toserver",
        "dst_packets": "flow.pkts_toclient",
        "src_flags": "tcp.tcp_flags_ts",
        "dst_flags": "tcp.tcp_flags_tc",
        **_EVE_NAMES,
    },
    derived={
        "conn_state": conn_state.by_protocol(
            # Suricata leaves the flags at 0 when it tracked no TCP session.
            when(_hexadecimal("src_flags") + _hexadecimal("dst_flags") > 0).then(
                conn_state.two_way(_hexadecimal("src_flags"), _hexadecimal("dst_flags"))
            ),
            _ANSWERED,
        ),
        **_EVE_DERIVED,
    },
    # An alert carries the counters of its flow too.
    skipped=when(col("event") != "flow").then(_EVE_OTHERS),
)

# Newer versions write ICMP's destination port as `type.code`.
_DOTTED = col("dst_port").str.extract_groups(r"^([0-9]{1,3})\.([0-9]{1,3})$").struct
_UNDOTTED = when(protocol(col("proto")) == "icmp").then(
    (_DOTTED[0].cast(pl.Int64) * 256 + _DOTTED[1].cast(pl.Int64)).cast(pl.String)
)

NFDUMP = Format(
    "nfdump",
    "nfdump",
    marks="sa|firstSeen|src4_addr|src6_addr|in_packets|t_first",
    names={
        "ts": "ts|firstSeen|first|t_first",
        "end": "te|lastSeen|last|t_last",
        "duration": "td|duration",
        "src_ip": "sa|srcAddr|src4_addr|src6_addr",
        "src_port": "sp|srcPort",
        "dst_ip": "da|dstAddr|dst4_addr|dst6_addr",
        "dst_port": "dp|dstPort",
        "icmp_type": "icmp_type",
        "icmp_code": "icmp_code",
        "proto": "pr|proto",
        "src_flags": "flg|flags|tcp_flags",
        "src_bytes": "ibyt|in_bytes|bytes",
        "dst_bytes": "obyt|out_bytes",
        "src_packets": "ipkt|in_packets|packets",
        "dst_packets": "opkt|out_packets",
        "observer": "ra|ip4_router|ip6_router",
    },
    rewritten={"dst_port": pl.coalesce(_UNDOTTED, "dst_port"), **_DATED},
    derived={
        "duration": pl.coalesce("duration", _ELAPSED),
        "conn_state": conn_state.one_way(conn_state.from_letters(col("src_flags"))),
        # The CSV has zeros where the exporter did not count the other direction.
        "dst_bytes": when(_ANSWERED).then("dst_bytes"),
        "dst_packets": when(_ANSWERED).then("dst_packets"),
        **_netflow_icmp(),
    },
)

GOFLOW2 = Format(
    "goflow2",
    "goflow2",
    marks="time_flow_start_ns|TimeFlowStartMs|TimeFlowStart|time_received_ns|TimeReceived",
    names={
        "ts": "time_flow_start_ns|TimeFlowStartMs|TimeFlowStart|time_received_ns|TimeReceived",
        "end": "time_flow_end_ns|TimeFlowEndMs|TimeFlowEnd",
        "received": "time_received_ns|TimeReceived",
        "src_ip": "src_addr",
        "src_port": "src_port",
        "dst_ip": "dst_addr",
        "dst_port": "dst_port",
        "icmp_type": "icmp_type",
        "icmp_code": "icmp_code",
        "proto": "proto",
        "flag_bits": "tcp_flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "observer": "sampler_address",
    },
    derived={
        # A time that the exporter did not send is 0.
        "ts": when(col("ts") > 0).then("ts").otherwise(pl.coalesce("received", "ts")),
        "duration": when(col("ts") > 0, col("end") > 0).then(_ELAPSED),
        "conn_state": conn_state.one_way(col("flag_bits")),
        **_netflow_icmp(),
    },
)

_ARGUS_SIDES = col("conn_state").str.extract_groups("^([A-Z0-9]*)_([A-Z0-9]*)$").struct
# For ICMP over IPv4 the source port is 256 * code + type, and the destination port is neither.
_ARGUS_ICMP = _ICMP & ~col("src_ip").str.contains(":")
_ARGUS_REPLY_BYTES = pl.coalesce("dst_bytes", col("all_bytes") - col("src_bytes"))
_ARGUS_REPLY_PACKETS = pl.coalesce("dst_packets", col("all_packets") - col("src_packets"))
_MAC = "^(?:[0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2}$"

ARGUS = Format(
    "argus",
    "argus",
    marks="StartTime|TotPkts|TotBytes",
    names={
        "ts": "StartTime|stime",
        "end": "LastTime|ltime",
        "duration": "Dur",
        "src_ip": "SrcAddr|saddr",
        "src_port": "Sport",
        "dst_ip": "DstAddr|daddr",
        "dst_port": "Dport",
        "proto": "Proto",
        "conn_state": "State",
        "src_bytes": "SrcBytes|sbytes",
        "dst_bytes": "DstBytes|dbytes",
        "all_bytes": "TotBytes|bytes",
        "src_packets": "SrcPkts|spkts",
        "dst_packets": "DstPkts|dpkts",
        "all_packets": "TotPkts|pkts",
        "label": "Label",
    },
    rewritten=_DATED,
    derived={
        "duration": pl.coalesce("duration", _ELAPSED),
        "src_port": when(_ARGUS_ICMP).then(col("src_port") % 256).otherwise("src_port"),
        "dst_port": when(_ARGUS_ICMP).then(col("src_port") // 256).otherwise("dst_port"),
        "dst_bytes": _ARGUS_REPLY_BYTES,
        "dst_packets": _ARGUS_REPLY_PACKETS,
        "conn_state": conn_state.by_protocol(
            pl.coalesce(
                conn_state.two_way(*(conn_state.from_letters(_ARGUS_SIDES[n]) for n in (0, 1))),
                col("conn_state").replace({"REQ": "S0", "FIN": "SF"}),
            ),
            pl.coalesce(_ARGUS_REPLY_PACKETS, _ARGUS_REPLY_BYTES) > 0,
        ),
        # The labels of the CTU data sets, which give no verdict on traffic towards a host.
        "label": when(col("label").str.contains("Background|^flow=To-"))
        .then(None)
        .when(col("label").str.contains("Normal"))
        .then(lit(BENIGN))
        .otherwise(col("label").str.strip_prefix("flow=")),
    },
    skipped=when(col("proto") == "man")
    .then(lit("summaries"))
    .when(col("proto").is_in(["arp", "rarp", "llc", "ipx/spx"]) | col("src_ip").str.contains(_MAC))
    .then(lit("flows that are not IP")),
)

AWS_VPC = Format(
    "aws-vpc",
    "aws-vpc",
    marks="interface-id|log-status|srcaddr|pkt-srcaddr",
    names={
        "ts": "start",
        "end": "end",
        "src_ip": "srcaddr|pkt-srcaddr",
        "src_port": "srcport",
        "dst_ip": "dstaddr|pkt-dstaddr",
        "dst_port": "dstport",
        "proto": "protocol",
        "flag_bits": "tcp-flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "action": "action",
        "status": "log-status",
    },
    derived={
        "duration": _ELAPSED,
        "conn_state": when(col("action") == "REJECT")
        .then(lit("REJ"))
        .otherwise(conn_state.one_way(col("flag_bits"))),
    },
    skipped=when(col("status").is_in(["NODATA", "SKIPDATA"])).then(lit("intervals with no data")),
)

CICFLOWMETER = Format(
    "cicflowmeter",
    "cicflowmeter",
    marks="Flow Duration",
    names={
        "ts": "Timestamp",
        "ticks": "Flow Duration",
        "src_ip": "Src IP|Source IP",
        "src_port": "Src Port|Source Port",
        "dst_ip": "Dst IP|Destination IP",
        "dst_port": "Dst Port|Destination Port",
        "proto": "Protocol",
        "src_bytes": "Total Length of Fwd Packet|Total Length of Fwd Packets|TotLen Fwd Pkts",
        "dst_bytes": "Total Length of Bwd Packet|Total Length of Bwd Packets|TotLen Bwd Pkts",
        "src_packets": "Total Fwd Packet|Total Fwd Packets|Tot Fwd Pkts",
        "dst_packets": "Total Bwd packets|Total Backward Packets|Tot Bwd Pkts",
        "label": "Label|Stage",
        "attack": "Activity",
    },
    rewritten=_DATED,
    derived={
        "duration": col("ticks") / 1e6,
        # Its flag counts do not say which side sent them.
        "conn_state": conn_state.by_protocol(lit(None, pl.String), _ANSWERED),
    },
    day_first=True,
)

KDD_ROWS = Format(
    KDD,
    KDD,
    marks="protocol_type|dst_host_count",
    names={name: name for name in KDD_FEATURES}
    | {"label": "label|labels|class|attack|attack_type|outcome|target"},
    derived={
        "protocol_type": col("protocol_type").str.to_lowercase(),
        "flag": col("flag").str.to_uppercase(),
        "label": col("label").str.strip_chars_end("."),
    },
)

_NATIVE_FIELDS = (
    "ts", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "service", "src_bytes",
    "dst_bytes", "src_packets", "dst_packets", "id", "sensor", "src_local", "dst_local",
)  # fmt: skip

NATIVE = Format(
    "native",
    "native",
    marks="src_ip|dst_ip",
    names={name: name for name in _NATIVE_FIELDS} | {"conn_state": "state|conn_state", **_LABELS},
)

# The more particular a format's marks, the earlier it stands.
FORMATS = (
    ZEEK, ZEEK_ECS, SURICATA_NETFLOW, SURICATA, CICFLOWMETER, GOFLOW2, NFDUMP, ARGUS, AWS_VPC,
    KDD_ROWS, NATIVE,
)  # fmt: skip
