"""NetFlow, IPFIX and sFlow, as pmacct prints or publishes them."""

from polars import String, col, when

from pipeline.records import conn_state
from pipeline.records.formats.format import DATED, ELAPSED, NETFLOW_ICMP, Format, same

# With `tcpflags_encode_as_array`, the flags are a list of their names.
_FLAG_LIST = col("flag_bits").str.contains("^(?:(?:URG|ACK|PSH|RST|SYN|FIN|ECE|CWR),?)+$")
_LISTED_BITS = conn_state.from_letters(col("flag_bits").str.replace_all("([A-Z])[A-Z]{2}", "$1"))

PMACCT = Format(
    "pmacct",
    "pmacct",
    marks="ip_src+ip_dst|src_ip+timestamp_start|src_ip+timestamp_min",
    # JSON's name, then CSV's.
    names={
        **same("icmp_type icmp_code sampling_rate"),
        "ts": "timestamp_start|timestamp_min|stamp_inserted|timestamp_arrival",
        "end": "timestamp_end|timestamp_max",
        "src_ip": "ip_src|src_ip",
        "src_port": "port_src|src_port",
        "dst_ip": "ip_dst|dst_ip",
        "dst_port": "port_dst|dst_port",
        "proto": "ip_proto|protocol",
        "flag_bits": "tcp_flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "observer": "peer_ip_src|peer_src_ip",
    },
    rewritten={
        **DATED,
        # An end that the exporter did not send is the epoch in local time, or all zeros.
        "end": col("end").str.replace("^(?:0000|1969|1970)-.*", "0"),
        "flag_bits": when(_FLAG_LIST).then(_LISTED_BITS.cast(String)).otherwise("flag_bits"),
    },
    derived={
        "duration": when(col("end") > 0).then(ELAPSED),
        "conn_state": conn_state.one_way(col("flag_bits")),
        **NETFLOW_ICMP,
    },
)
