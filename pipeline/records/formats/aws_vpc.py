"""AWS VPC flow logs."""

from polars import col, lit, when

from pipeline.records import conn_state
from pipeline.records.formats.format import ELAPSED, Format, same

AWS_VPC = Format(
    "aws-vpc",
    "aws-vpc",
    marks="interface-id|log-status|srcaddr|pkt-srcaddr",
    names={
        **same("end action"),
        "ts": "start",
        "src_ip": "srcaddr|pkt-srcaddr",
        "src_port": "srcport",
        "dst_ip": "dstaddr|pkt-dstaddr",
        "dst_port": "dstport",
        "proto": "protocol",
        "flag_bits": "tcp-flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "status": "log-status",
    },
    derived={
        "duration": ELAPSED,
        "conn_state": when(col("action") == "REJECT")
        .then(lit("REJ"))
        .otherwise(conn_state.one_way(col("flag_bits"))),
    },
    skipped=when(col("status").is_in(["NODATA", "SKIPDATA"])).then(lit("intervals with no data")),
)
