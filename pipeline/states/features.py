"""What is measured on a record. Addresses, source ports and labels are never features."""

from dataclasses import dataclass

import polars as pl

from pipeline.records.schema import KDD, KDD_CATEGORIES, KDD_FEATURES


@dataclass(frozen=True)
class Features:
    amounts: tuple[str, ...]  # columns of counts, sizes and rates
    categories: dict[str, pl.Expr]
    least_deviation: float  # a floor, so that a nearly constant amount is not blown up


def _text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).fill_null("-")


FLOW_FEATURES = Features(
    amounts=("duration", "src_bytes", "dst_bytes", "src_packets", "dst_packets"),
    categories={
        "conn_state": pl.concat_str(_text("proto"), _text("conn_state"), separator=" "),
        "service": _text("service"),
        "port": _text("dst_port"),
        "direction": pl.col("direction"),
    },
    least_deviation=0.5,
)
KDD_ROW_FEATURES = Features(
    amounts=tuple(name for name in KDD_FEATURES if name not in KDD_CATEGORIES),
    categories={name: _text(name) for name in KDD_CATEGORIES},
    least_deviation=0.1,
)


def features_of(sensor: str) -> Features:
    return KDD_ROW_FEATURES if sensor == KDD else FLOW_FEATURES
