"""The kinds of activity that an alert can name, and which of them a record shows."""

from typing import Literal, get_args

import polars as pl

Kind = Literal["scan", "burst", "beacon", "upload", "streak", "order", "novel"]
KIND = pl.Enum(get_args(Kind))

# Any of these also makes its records novel, out of order or repetitive, so it is named first.
SPECIFIC: dict[Kind, str] = {
    "scan": "evidence_fan_out",
    "burst": "evidence_pace",
    "beacon": "evidence_rhythm",
    "upload": "evidence_volume",
}
TELLING = 0.25  # evidence

_STRONGEST = pl.max_horizontal(*SPECIFIC.values(), TELLING)
RECORD_KIND = pl.coalesce(
    *(pl.when(pl.col(name) >= _STRONGEST).then(pl.lit(k, KIND)) for k, name in SPECIFIC.items()),
    pl.when(pl.col("cause") == "dwell").then(pl.lit("streak", KIND)),
    pl.when(pl.col("cause").is_in(["order", "reach", "entropy"])).then(pl.lit("order", KIND)),
    pl.lit("novel", KIND),
)

# The connection never opened, or the other side never spoke.
FAILED = (
    pl.col("conn_state").is_in(["S0", "REJ", "S"]) | (pl.coalesce("dst_packets", "dst_bytes") == 0)
).fill_null(False)


def port_names(records: pl.DataFrame) -> pl.Expr:
    """Such as `tcp/22` or `icmp`, and `tcp/http` for a KDD row."""
    if "protocol_type" in records:
        return pl.concat_str("protocol_type", "service", separator="/")
    protocol = pl.col("proto").fill_null("ip")
    port = pl.when(protocol != "icmp").then("dst_port")
    return pl.concat_str(protocol, port, separator="/", ignore_nulls=True)
