"""Argus flows, as `ra` prints them."""

from polars import coalesce, col, lit, when

from pipeline.records import conn_state
from pipeline.records.formats.format import DATED, ELAPSED, ICMP, Format
from pipeline.records.schema import BENIGN

_SIDES = col("conn_state").str.extract_groups("^([A-Z0-9]*)_([A-Z0-9]*)$").struct
# For ICMP over IPv4 the source port is 256 * code + type, and the destination port is neither.
_ICMP4 = ICMP & ~col("src_ip").str.contains(":")
_REPLY_BYTES = coalesce("dst_bytes", col("all_bytes") - col("src_bytes"))
_REPLY_PACKETS = coalesce("dst_packets", col("all_packets") - col("src_packets"))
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
    rewritten=DATED,
    derived={
        "duration": coalesce("duration", ELAPSED),
        "src_port": when(_ICMP4).then(col("src_port") % 256).otherwise("src_port"),
        "dst_port": when(_ICMP4).then(col("src_port") // 256).otherwise("dst_port"),
        "dst_bytes": _REPLY_BYTES,
        "dst_packets": _REPLY_PACKETS,
        "conn_state": conn_state.by_protocol(
            coalesce(
                conn_state.two_way(*(conn_state.from_letters(_SIDES[n]) for n in (0, 1))),
                col("conn_state").replace({"REQ": "S0", "FIN": "SF"}),
            ),
            coalesce(_REPLY_PACKETS, _REPLY_BYTES) > 0,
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
