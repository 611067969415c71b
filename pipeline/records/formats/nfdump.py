"""NetFlow and IPFIX, as nfdump exports them."""

from dataclasses import replace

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
_YEAR = 365 * 86400e6
# The CSV has zeros where the exporter did not count: in the other direction, or packets at all.
_COUNTED_OUT = conn_state.ANSWERED | (col("dst_bytes") > 0)
# The `out` counters hold the reply for some exporters. For others, such as some FortiGates, they
# hold the same direction again, as it left. Pings and NTP are even by nature, and prove neither.
_EVEN = (col("dst_bytes") == col("src_bytes")) & col("dst_packets").eq_missing(col("src_packets"))
_EVEN_BY_NATURE = conn_state.ICMP | (col("src_port") == 123) | (col("dst_port") == 123)
_EXPORTER_REPEATS = (
    (_COUNTED_OUT & _EVEN & ~_EVEN_BY_NATURE).any() & ~(_COUNTED_OUT & ~_EVEN).any()
).over("observer")
# No TCP conversation with a payload is even to the byte, whatever else its exporter sends.
_NEVER_EVEN = conn_state.TCP & (col("src_bytes") > conn_state.SYN_BYTES * col("src_packets"))
_REPEATED = _EVEN & (_EXPORTER_REPEATS | _NEVER_EVEN)
_REPLIED = _COUNTED_OUT & ~_REPEATED.fill_null(False)

NFDUMP = Format(
    "nfdump",
    "nfdump",
    marks="sa|firstSeen|src4_addr|src6_addr|in_packets",
    names={
        **same("icmp_type icmp_code"),
        "ts": "ts|firstSeen|first",
        "end": "te|lastSeen|last",
        "received": "tr|received",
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
        # An exporter that does not know the date counts from 1970.
        "ts": when(col("ts") < _YEAR, col("received") >= _YEAR).then("received").otherwise("ts"),
        "duration": coalesce("duration", ELAPSED),
        "conn_state": conn_state.one_way(col("src bits")),
        "src_packets": when((col("src_packets") > 0) | (col("src_bytes").fill_null(0) == 0)).then(
            "src_packets"
        ),
        "dst_bytes": when("replied").then("dst_bytes"),
        "dst_packets": when("replied", conn_state.ANSWERED).then("dst_packets"),
        **NETFLOW_ICMP,
    },
    facts={"src bits": conn_state.from_letters(col("src_flags")), "replied": _REPLIED},
)


def _padded(time: str) -> pl.Expr:
    """Versions 1.6.17 to 1.6.23 write 90 milliseconds as `.90` in JSON."""
    padded = col(time).str.replace(r"(:[0-9]{2})\.([0-9])$", "${1}.00${2}")
    return padded.str.replace(r"(:[0-9]{2})\.([0-9]{2})$", "${1}.0${2}")


NFDUMP_1_6 = replace(
    NFDUMP,
    marks="t_first",
    names={**NFDUMP.names, "ts": "t_first", "end": "t_last"},
    rewritten={**NFDUMP.rewritten, "ts": _padded("ts"), "end": _padded("end")},
)
