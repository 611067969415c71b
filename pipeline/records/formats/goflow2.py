"""NetFlow, IPFIX and sFlow, as GoFlow2 writes them."""

from polars import coalesce, col, when

from pipeline.records import conn_state
from pipeline.records.formats.format import ELAPSED, NETFLOW_ICMP, NOT_IP, Format, same

_IP = ["IPv4", "IPv6", "2048", "34525"]  # as EtherTypes

GOFLOW2 = Format(
    "goflow2",
    "goflow2",
    marks="time_flow_start_ns|TimeFlowStartMs|TimeFlowStart|time_received_ns|TimeReceived",
    names={
        **same("src_port dst_port icmp_type icmp_code proto"),
        "ts": "time_flow_start_ns|TimeFlowStartMs|TimeFlowStart|time_received_ns|TimeReceived",
        "end": "time_flow_end_ns|TimeFlowEndMs|TimeFlowEnd",
        "received": "time_received_ns|TimeReceived",
        "src_ip": "src_addr",
        "dst_ip": "dst_addr",
        "flag_bits": "tcp_flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "sampling_rate": "sampling_rate",
        "ether_type": "etype",
        "observer": "sampler_address",
    },
    derived={
        # A time that the exporter did not send is 0.
        "ts": when(col("ts") > 0).then("ts").otherwise(coalesce("received", "ts")),
        "duration": when(col("ts") > 0, col("end") > 0).then(ELAPSED),
        "conn_state": conn_state.one_way(col("flag_bits")),
        **NETFLOW_ICMP,
    },
    skipped=when(col("src_ip").is_null(), ~col("ether_type").is_in(_IP)).then(NOT_IP),
)
