"""How a connection ended, in the words of Zeek's `conn_state`, from TCP flags and counts."""

import polars as pl

from pipeline.records.schema import ONE_WAY

FLAGS = {"F": 0x01, "S": 0x02, "R": 0x04, "P": 0x08, "A": 0x10}

# The flags of one-way flows: a client's that never acknowledged, and a server's that refused.
SYN_ALONE, RESET_ALONE = ["S", "SR"], ["R", "RA"]
# The states of two-way flows whose handshake was completed.
_ESTABLISHED = ["S1", "S2", "S3", "SF", "RSTO", "RSTR"]
SYN_BYTES = 80  # the most that a SYN takes, with IPv6 and the usual options

TCP, ICMP = pl.col("proto") == "tcp", pl.col("proto") == "icmp"
ANSWERED = pl.col("dst_packets") > 0
# Of ICMP, only requests expect an answer: echo, timestamp, mask, and IPv6's echo.
ICMP_NOTICE = (ICMP & ~pl.col("src_port").is_in([8, 13, 17, 128])).fill_null(False)

_SILENT = pl.coalesce("dst_bytes", "dst_packets") == 0
# A server that takes an upload need not send any payload back.
_DELIVERED = TCP & pl.col("conn_state").is_in(_ESTABLISHED) & (pl.col("src_bytes") > 0)
# Where the exporter gives no flags, one TCP packet as small as a SYN opened no connection.
_LONE = TCP & ONE_WAY & (pl.col("src_packets") == 1) & (pl.col("src_bytes") <= SYN_BYTES)
# A one-way flow of datagrams that hold only their IP and UDP headers is a probe.
_DATAGRAM_HEADERS = pl.when(pl.col("src_ip").str.contains(":", literal=True)).then(48).otherwise(28)
EMPTY_DATAGRAMS = (
    (pl.col("proto") == "udp")
    & ONE_WAY
    & (pl.col("src_bytes") == _DATAGRAM_HEADERS * pl.col("src_packets"))
)
_NEVER_OPENED = pl.col("conn_state").is_in(["S0", "REJ", *SYN_ALONE]).fill_null(_LONE)
# Over a batch: the connection never opened, or it carried nothing and the other side never spoke.
UNANSWERED = (
    ((_SILENT & ~_DELIVERED.fill_null(False)) | _NEVER_OPENED | EMPTY_DATAGRAMS).fill_null(False)
    & ~ICMP_NOTICE
    & ~pl.col("half_seen").fill_null(False)
)


def from_letters(letters: pl.Expr) -> pl.Expr:
    """The bits of flags that are written like `FSPA` or `...A..S.`."""
    bits = (letters.str.contains(flag).cast(pl.Int64) * bit for flag, bit in FLAGS.items())
    return sum(bits, pl.lit(0))


def two_way(src_flags: pl.Expr, dst_flags: pl.Expr) -> pl.Expr:
    """Zeek's state of a TCP connection, given all the flags that each side sent."""
    syn, fin, reset = (_has(src_flags, flag) for flag in "SFR")
    dst_syn, dst_fin, dst_reset = (_has(dst_flags, flag) for flag in "SFR")
    silent = dst_flags == 0
    return pl.coalesce(
        pl.when(condition).then(pl.lit(state))
        for state, condition in (
            ("RSTOS0", syn & silent & reset),
            ("SH", syn & silent & fin),
            ("S0", syn & silent),
            ("REJ", syn & ~dst_syn & dst_reset),
            ("RSTRH", (src_flags == 0) & dst_syn & dst_reset),
            ("SHR", (src_flags == 0) & dst_syn & dst_fin),
            ("OTH", ~syn | ~dst_syn),
            ("SF", fin & dst_fin),
            ("RSTO", reset),
            ("RSTR", dst_reset),
            ("S2", fin),
            ("S3", dst_fin),
            ("S1", syn),
        )
    )


def one_way(flags: pl.Expr) -> pl.Expr:
    """The flags of a one-way TCP flow, as letters. It cannot show whether a reply came."""
    letters = (pl.when(_has(flags, flag)).then(pl.lit(flag)) for flag in "FSRA")
    spelled = pl.concat_str(letters, ignore_nulls=True)
    return pl.when(pl.col("proto") == "tcp", spelled != "").then(spelled)


def by_protocol(tcp: pl.Expr, answered: pl.Expr) -> pl.Expr:
    """Zeek's state of any two-way flow."""
    proto = pl.col("proto")
    udp = pl.when(answered).then(pl.lit("SF")).when(~answered).then(pl.lit("S0"))
    other = pl.when(proto.is_not_null()).then(pl.lit("OTH"))
    return pl.when(proto == "tcp").then(tcp).when(proto == "udp").then(udp).otherwise(other)


def handshake(src_flags: pl.Expr, dst_flags: pl.Expr) -> dict[str, pl.Expr]:
    """The columns `midstream`, `half_seen` and `stray` of a two-way flow, from its TCP flags."""

    def conversed(flags: pl.Expr) -> pl.Expr:
        return _has(flags, "S") & _has(flags, "A") & _has(flags, "PF")

    silent, unheard = dst_flags == 0, src_flags == 0
    # A SYN beside an ACK may be a SYN-ACK, unless the other side sent the SYN-ACK.
    asked = _has(src_flags, "S") & (~_has(src_flags, "A") | _has(dst_flags, "S"))
    only_replies = _has(src_flags, "SR") & ~asked & ~_has(src_flags, "PF") & ~_has(dst_flags, "PF")
    return {
        "midstream": TCP & ~_has(src_flags, "S"),
        "half_seen": TCP & ((conversed(src_flags) & silent) | (conversed(dst_flags) & unheard)),
        "stray": TCP & only_replies,
    }


def _has(flags: pl.Expr, letters: str) -> pl.Expr:
    """Whether any of the flags with these letters is set."""
    return (flags.cast(pl.Int64, strict=False) & sum(FLAGS[flag] for flag in letters)) != 0
