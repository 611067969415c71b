"""AWS VPC flow logs."""

import polars as pl
from polars import coalesce, col, lit, when

from pipeline.records import conn_state
from pipeline.records.formats.format import ELAPSED, Format, same

_FLAGS = col("flag_bits").cast(pl.Int64, strict=False)
_PACKETS, _BYTES = col("src_packets"), col("src_bytes")
# AWS logs ACK only beside SYN. A SYN that is sent again has the same size, so packets of
# other sizes show that the connection opened.
_ONLY_SYNS = (_BYTES <= _PACKETS * conn_state.SYN_BYTES) & (_BYTES % _PACKETS == 0)
_OPENED = (conn_state.FLAGS["S"] == _FLAGS) & ~_ONLY_SYNS
_ALL_FLAGS = when(_OPENED).then(_FLAGS | conn_state.FLAGS["A"]).otherwise(_FLAGS)
# ICMP has the ports `0 0`, whatever its type and code.
_UNTYPED = (conn_state.ICMP & (col("src_port") == 0) & (col("dst_port") == 0)).fill_null(False)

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
        "inner_src_ip": "pkt-srcaddr",
        "inner_dst_ip": "pkt-dstaddr",
        "proto": "protocol",
        "flag_bits": "tcp-flags",
        "src_bytes": "bytes",
        "src_packets": "packets",
        "status": "log-status",
    },
    derived={
        # Behind a gateway, `srcaddr` and `dstaddr` may be the gateway's.
        "src_ip": coalesce("inner_src_ip", "src_ip"),
        "dst_ip": coalesce("inner_dst_ip", "dst_ip"),
        "src_port": when(~_UNTYPED).then("src_port"),
        "dst_port": when(~_UNTYPED).then("dst_port"),
        "duration": ELAPSED,
        "conn_state": when(col("action") == "REJECT")
        .then(lit("REJ"))
        .otherwise(conn_state.one_way(col("src bits"))),
    },
    facts={"src bits": _ALL_FLAGS},
    skipped=when(col("status").is_in(["NODATA", "SKIPDATA"])).then(lit("intervals with no data")),
)
