"""Render simulated batches as a Zeek conn log, labelled as the CTU captures are."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from pipeline.records.schema import BENIGN, without_lookups

TCP_HISTORY = {
    "SF": "ShADadFf",
    "RSTO": "ShADadR",
    "RSTR": "ShADadr",
    "REJ": "Sr",
    "S0": "S",
    "OTH": "DadA",
}


def ip_bytes(side: str) -> pl.Expr:
    network = pl.when(pl.col("src_ip").str.contains(":", literal=True)).then(40).otherwise(20)
    transport = pl.when(pl.col("proto") == "tcp").then(32).otherwise(8)
    return pl.col(f"{side}_bytes").fill_null(0) + pl.col(f"{side}_packets") * (network + transport)


def _history() -> pl.Expr:
    proto, state = pl.col("proto"), pl.col("conn_state")
    return (
        pl.when(proto == "udp")
        .then(state.replace({"SF": "Dd", "S0": "D"}))
        .when((state == "RSTO") & (pl.col("src_bytes") == 0))
        .then(pl.lit("ShR"))
        .when(proto == "tcp")
        .then(state.replace(TCP_HISTORY))
    )


MALICIOUS = pl.col("label") != BENIGN
LABELS = {
    "label": pl.when(MALICIOUS).then(pl.lit("Malicious")).otherwise(pl.lit("Benign")),
    "detailedlabel": pl.when(MALICIOUS).then("label"),
}
FIELDS = {
    "ts": ("time", pl.col("ts")),
    "uid": ("string", pl.col("id")),
    "id.orig_h": ("addr", pl.col("src_ip")),
    "id.orig_p": ("port", pl.col("src_port")),
    "id.resp_h": ("addr", pl.col("dst_ip")),
    "id.resp_p": ("port", pl.col("dst_port")),
    "proto": ("enum", pl.col("proto")),
    "service": ("string", pl.col("service")),
    "duration": ("interval", pl.col("duration")),
    "orig_bytes": ("count", pl.col("src_bytes")),
    "resp_bytes": ("count", pl.col("dst_bytes")),
    "conn_state": ("string", pl.col("conn_state")),
    "local_orig": ("bool", pl.col("src_local")),
    "local_resp": ("bool", pl.col("dst_local")),
    "missed_bytes": ("count", pl.lit(0)),
    "history": ("string", _history()),
    "orig_pkts": ("count", pl.col("src_packets")),
    "orig_ip_bytes": ("count", ip_bytes("src")),
    "resp_pkts": ("count", pl.col("dst_packets")),
    "resp_ip_bytes": ("count", ip_bytes("dst")),
    "tunnel_parents": ("set[string]", pl.lit(None, pl.String)),
    **{name: ("string", value) for name, value in LABELS.items()},
}
HEADER = (
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    + "\t".join(["#fields", *FIELDS])
    + "\n"
    + "\t".join(["#types", *(kind for kind, _ in FIELDS.values())])
    + "\n"
)
# A time within a day of the simulator's first Monday, and then a label.
_FIRST_RECORD = re.compile(rb'(\{[^0-9]*)?1767[56][0-9]{5}.*[\t"](Benign|Malicious)[\t"]')


def is_simulated(path: Path) -> bool:
    """Whether the command wrote this file, in any of its formats."""
    with path.open("rb") as file:
        records = file.read(2 * len(HEADER) + 1000).removeprefix(HEADER.encode())
    return not records or bool(_FIRST_RECORD.match(records))


def conn_log(batches: Iterable[pl.DataFrame], *, json: bool = False) -> Iterator[str]:
    """Yield the text of the log in whole lines: tab-separated, or one JSON object a line."""
    if not json:
        yield HEADER
    for batch in map(without_lookups, batches):
        fields = batch.select(value.alias(name) for name, (_, value) in FIELDS.items())
        yield json_lines(fields) if json else _tsv(fields)


def _tsv(fields: pl.DataFrame) -> str:
    flags = pl.col(pl.Boolean).replace_strict({True: "T", False: "F"})
    return fields.with_columns(flags).write_csv(
        separator="\t", include_header=False, null_value="-", float_precision=6
    )


def json_lines(fields: pl.DataFrame) -> str:
    # Zeek leaves out a field that is unset.
    lines = fields.to_struct().struct.json_encode().str.replace_all(r',"\w+":null', "")
    return lines.to_frame().write_csv(include_header=False, quote_style="never")
