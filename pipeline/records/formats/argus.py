"""Argus flows, as `ra` prints them."""

import polars as pl
from polars import coalesce, col, lit, when

from pipeline.records import conn_state
from pipeline.records.conn_state import ICMP
from pipeline.records.fields import protocol
from pipeline.records.formats.format import DATED, ELAPSED, NOT_IP, Format
from pipeline.records.schema import BENIGN

_SIDES = col("conn_state").str.extract_groups("^([A-Z0-9]*)_([A-Z0-9]*)$").struct
# For ICMP over IPv4 the source port is 256 * code + type, and the destination port is neither.
_ICMP4 = ICMP & ~col("src_ip").str.contains(":")
_PORTED = protocol(col("proto")).is_in(["tcp", "udp", "sctp", "icmp"]).fill_null(True)
_SILENT = col("conn_state").is_in(["REQ", "INT"])
_SRC_FLAGS, _DST_FLAGS = col("src bits"), col("dst bits")
_HANDSHAKE = conn_state.handshake(_SRC_FLAGS, _DST_FLAGS)
_MAC = "^(?:[0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2}$"


def _sent(what: str) -> pl.Expr:
    """By default `ra` prints only the totals of both directions, which then count as sent."""
    return coalesce(f"src_{what}", col(f"all_{what}") - col(f"dst_{what}").fill_null(0))


def _received(what: str) -> pl.Expr:
    nothing = when(_SILENT, col(f"all_{what}").is_not_null()).then(0)
    return coalesce(f"dst_{what}", col(f"all_{what}") - col(f"src_{what}"), nothing)


# A SYN, and a reset in reply.
_REFUSED = (
    (col("conn_state") == "RST")
    & (coalesce("all_packets", col("src_packets") + col("dst_packets")) == 2)
    & (_received("packets").fill_null(1) == 1)
)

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
        "direction": "Dir",
        "label": "Label",
    },
    # For ESP, the place of a port holds the SPI.
    rewritten={
        **DATED,
        **{port: when(_PORTED).then(port).otherwise(lit("0")) for port in ("src_port", "dst_port")},
    },
    derived={
        "duration": coalesce("duration", ELAPSED),
        "src_port": when(_ICMP4).then(col("src_port") % 256).when("ported").then("src_port"),
        "dst_port": when(_ICMP4).then(col("src_port") // 256).when("ported").then("dst_port"),
        "src_bytes": _sent("bytes"),
        "src_packets": _sent("packets"),
        **_HANDSHAKE,
        "midstream": (conn_state.TCP & col("direction").str.contains("?", literal=True))
        | _HANDSHAKE["midstream"],
        "dst_bytes": _received("bytes"),
        "dst_packets": _received("packets"),
        "conn_state": conn_state.by_protocol(
            coalesce(
                conn_state.two_way(_SRC_FLAGS, _DST_FLAGS),
                when(_REFUSED).then(lit("REJ")),
                col("conn_state").replace({"REQ": "S0", "FIN": "SF"}),
            ),
            coalesce(
                coalesce(_received("packets"), _received("bytes")) > 0,
                when(col("conn_state") == "CON").then(True),
            ),
        ),
        # The labels of the CTU data sets, which give no verdict on traffic towards a host.
        "label": when(col("label").str.contains("Background|^flow=To-"))
        .then(None)
        .when(col("label").str.contains("Normal"))
        .then(lit(BENIGN))
        .otherwise(col("label").str.strip_prefix("flow=")),
    },
    facts={
        "ported": _PORTED,
        "src bits": conn_state.from_letters(_SIDES[0]),
        "dst bits": conn_state.from_letters(_SIDES[1]),
    },
    skipped=when(col("proto") == "man")
    .then(lit("summaries"))
    .when(col("proto").is_in(["arp", "rarp", "llc", "ipx/spx"]) | col("src_ip").str.contains(_MAC))
    .then(NOT_IP),
)
