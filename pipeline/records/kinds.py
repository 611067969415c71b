"""The two kinds of record, flows and KDD rows, and all that later stages must know about each.

Addresses, source ports and labels are never features.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.keys import Keys, mix, text_keys
from pipeline.records.connections import FAILED, INCIDENTAL
from pipeline.records.ports import (
    ADMINISTRATION,
    HOUSEKEEPING,
    LOGINS,
    POLLED_LOGINS,
    PORT,
    RISKY,
    TO_SERVICE,
)
from pipeline.records.schema import END, INBOUND, KDD, KDD_CATEGORIES, KDD_FEATURES

Observed = dict[str, NDArray[Any]]  # by the names in `RecordKind.observed`
Usual = Callable[[str], str | None]  # the usual value of a category in some state, if it has one


@dataclass(frozen=True)
class RecordKind:
    has_hosts: bool  # Records with hosts also have peers, directions and times.
    amounts: tuple[str, ...]  # features: the columns of counts, sizes and rates
    categories: dict[str, pl.Expr]  # the other features
    least_deviation: float  # a floor, so that a nearly constant amount is not blown up
    observed: dict[str, pl.Expr]  # the fields of `Observations` that come from one record alone
    port_columns: tuple[str, str]
    port_name: pl.Expr  # such as `tcp/22` or `icmp`
    port_keys: Callable[[pl.DataFrame], Keys]
    traffic: Callable[[Usual], tuple[str, str | None]]  # a state's port, and how it usually ends
    sample: tuple[str, ...]  # the columns that an alert shows of a record

    @cached_property
    def feature_columns(self) -> list[str]:
        """The columns that the features are made of."""
        read = (name for each in self.categories.values() for name in each.meta.root_names())
        return [*dict.fromkeys((*self.amounts, *read))]

    def observe(self, records: pl.DataFrame) -> Observed:
        return {c.name: c.to_numpy(writable=True) for c in records.select_seq(self._named_observed)}

    @cached_property
    def _named_observed(self) -> list[pl.Expr]:
        return [field.alias(name) for name, field in self.observed.items()]


def _text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).fill_null("-")


def _flow_ports(flows: pl.DataFrame) -> Keys:
    ports = flows.select_seq(_PORT_NUMBER).to_series().to_numpy()
    return mix(text_keys(flows["proto"]), ports.astype(np.int64))


def _flow_traffic(usual: Usual) -> tuple[str, str | None]:
    protocol, _, outcome = (usual("conn_state") or "").partition(" ")
    return protocol if protocol == "icmp" else f"{protocol or '*'}/{usual('port') or '*'}", outcome


def _row_traffic(usual: Usual) -> tuple[str, str | None]:
    return f"{usual('protocol_type') or '*'}/{usual('service') or '*'}", usual("flag")


def _on(protocol: str, ports: Iterable[int]) -> pl.Expr:
    return ((pl.col("proto") == protocol) & pl.col("dst_port").is_in(list(ports))).fill_null(False)


_PORT_NUMBER = PORT.fill_null(-1)
_PROTOCOL = pl.col("proto").fill_null("ip")

FLOWS = RecordKind(
    has_hosts=True,
    amounts=("duration", "src_bytes", "dst_bytes", "src_packets", "dst_packets"),
    categories={
        "conn_state": pl.concat_str(_text("proto"), _text("conn_state"), separator=" "),
        "service": _text("service"),
        "port": _text("dst_port"),
        "direction": pl.col("direction"),
    },
    least_deviation=0.5,
    observed={
        "start": pl.col("ts"),
        "end": END,
        "internal": pl.col("direction") == "internal",
        "inbound": INBOUND,
        "multicast": pl.col("direction") == "multicast",
        "unanswered": FAILED,
        "login": _on("tcp", LOGINS),
        "polled_login": _on("tcp", POLLED_LOGINS),
        "risky_port": _on("tcp", RISKY),
        "lookup": pl.col("lookup"),
        "public_lookup": pl.col("lookup") & pl.col("query_domain").is_not_null(),
        "has_domain": pl.col("domain").is_not_null(),
        "unconfirmed": pl.col("unconfirmed").eq_missing(True),
        "icmp": pl.col("proto").eq_missing("icmp"),
        "udp": pl.col("proto").eq_missing("udp"),
        "incidental": INCIDENTAL,
        "administration": _on("tcp", ADMINISTRATION),
        "housekeeping": _on("udp", HOUSEKEEPING),
        "service_port": TO_SERVICE,
    },
    port_columns=("proto", "dst_port"),
    port_name=pl.concat_str(
        _PROTOCOL, pl.when(_PROTOCOL != "icmp").then("dst_port"), separator="/", ignore_nulls=True
    ),
    port_keys=_flow_ports,
    traffic=_flow_traffic,
    sample=(
        "ts", "duration", "id", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "service",
        "conn_state", "src_bytes", "dst_bytes", "src_packets", "dst_packets", "direction",
        "server_name", "domain", "proxied", "unconfirmed", "host_name", "query", "query_domain",
    ),
)  # fmt: skip

# KDD rows have no time, address or port. The service stands in for the port.
KDD_ROWS = RecordKind(
    has_hosts=False,
    amounts=tuple(name for name in KDD_FEATURES if name not in KDD_CATEGORIES),
    categories={name: _text(name) for name in KDD_CATEGORIES},
    least_deviation=0.1,
    observed=dict.fromkeys(("start", "end"), pl.repeat(math.nan, pl.len()))
    | dict.fromkeys(FLOWS.observed.keys() - {"start", "end"}, pl.repeat(False, pl.len()))
    | {"unanswered": pl.col("flag").ne("SF").fill_null(False)},
    port_columns=("protocol_type", "service"),
    port_name=pl.concat_str("protocol_type", "service", separator="/"),
    port_keys=lambda rows: text_keys(rows["service"]),
    traffic=_row_traffic,
    sample=("line", "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes"),
)


def kind_of(sensor: str) -> RecordKind:
    return KDD_ROWS if sensor == KDD else FLOWS


def kind_of_batch(records: pl.DataFrame) -> RecordKind:
    """Tell the kind by the columns, since a batch between agents no longer names its sensor."""
    return KDD_ROWS if KDD_ROWS.port_columns[0] in records else FLOWS
