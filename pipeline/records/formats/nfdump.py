"""NetFlow and IPFIX, as nfdump exports them."""

import polars as pl
from polars import coalesce, col, when

from pipeline.records import conn_state
from pipeline.records.fields import protocol
from pipeline.records.formats.format import DATED, ELAPSED, NETFLOW_ICMP, Format, same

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
        **same("icmp_type icmp_code"),
        "ts": "ts|firstSeen|first|t_first",
        "end": "te|lastSeen|last|t_last",
        "duration": "td|duration",
        "src_ip": "sa|srcAddr|src4_addr|src6_addr",
        "src_port": "sp|srcPort",
        "dst_ip": "da|dstAddr|dst4_addr|dst6_addr",
        "dst_port": "dp|dstPort",
        "proto": "pr|proto",
        "src_flags": "flg|flags|tcp_flags",
        "src_bytes": "ibyt|in_bytes|bytes",
        "dst_bytes": "obyt|out_bytes",
        "src_packets": "ipkt|in_packets|packets",
        "dst_packets": "opkt|out_packets",
        "observer": "ra|ip4_router|ip6_router",
    },
    rewritten={"dst_port": coalesce(_UNDOTTED, "dst_port"), **DATED},
    derived={
        "duration": coalesce("duration", ELAPSED),
        "conn_state": conn_state.one_way(conn_state.from_letters(col("src_flags"))),
        # The CSV has zeros where the exporter did not count the other direction.
        "dst_bytes": when(conn_state.ANSWERED).then("dst_bytes"),
        "dst_packets": when(conn_state.ANSWERED).then("dst_packets"),
        **NETFLOW_ICMP,
    },
)
