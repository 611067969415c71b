"""How a connection ended, in the words of Zeek's `conn_state`, from TCP flags and counts."""

import polars as pl

from pipeline.records.schema import ONE_WAY

FLAGS = {"F": 0x01, "S": 0x02, "R": 0x04, "A": 0x10}

# The flags of one-way flows: a client's that never acknowledged, and a server's that refused.
SYN_ALONE, RESET_ALONE = ["S", "SR"], ["R", "RA"]

ANSWERED = pl.col("dst_packets") > 0
_SILENT = pl.coalesce("dst_bytes", "dst_packets") == 0
_FAILED = pl.col("conn_state").is_in(["S0", "REJ", *SYN_ALONE])
# Of ICMP, only requests expect an answer: echo, timestamp, mask, and IPv6's echo.
_NOTICE = (pl.col("proto") == "icmp") & ~pl.col("src_port").is_in([8, 13, 17, 128])
SYN_BYTES = 80  # the most that a SYN takes, with IPv6 and the usual options
TCP = pl.col("proto") == "tcp"
# Where the exporter gives no flags, one TCP packet as small as a SYN opened no connection.
_LONE = (pl.col("src_packets") == 1) & (pl.col("src_bytes") <= SYN_BYTES)
_FAILED = _FAILED.fill_null(TCP & ONE_WAY & _LONE)
# Over a batch: the connection never opened, or the other side never spoke.
UNANSWERED = (_SILENT | _FAILED).fill_null(False) & ~_NOTICE.fill_null(False)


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
    letters = (pl.when(_has(flags, flag)).then(pl.lit(flag)) for flag in FLAGS)
    spelled = pl.concat_str(letters, ignore_nulls=True)
    return pl.when(pl.col("proto") == "tcp", spelled != "").then(spelled)


def by_protocol(tcp: pl.Expr, answered: pl.Expr) -> pl.Expr:
    """Zeek's state of any two-way flow."""
    proto = pl.col("proto")
    udp = pl.when(answered).then(pl.lit("SF")).when(~answered).then(pl.lit("S0"))
    other = pl.when(proto.is_not_null()).then(pl.lit("OTH"))
    return pl.when(proto == "tcp").then(tcp).when(proto == "udp").then(udp).otherwise(other)


def midstream(flags: pl.Expr) -> pl.Expr:
    """Whether a two-way TCP flow has no SYN among the flags of its supposed client."""
    return TCP & ~_has(flags, "S")


def _has(flags: pl.Expr, flag: str) -> pl.Expr:
    return (flags.cast(pl.Int64, strict=False) & FLAGS[flag]) != 0
