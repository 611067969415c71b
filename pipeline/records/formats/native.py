"""rarepath's own record, read and written."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from pipeline.errors import RarepathError
from pipeline.records import limits
from pipeline.records.formats.format import ELAPSED, Format, plain
from pipeline.records.schema import (
    FLOW_DEFAULTS,
    FLOW_SCHEMA,
    KDD_FEATURES,
    LOOKUP_COLUMNS,
    completed,
)

# Version 0.2.0 had no `lookup`. It wrote a lookup as an open row with no counts, and also noted on
# a DNS flow one of the names that it had asked for.
_LOOKUP = pl.col("lookup").fill_null(
    pl.col("query").is_not_null() & pl.col("open") & pl.col("src_packets").is_null()
)
_LOOKUP_FIELDS = {
    "lookup": _LOOKUP,
    **{name: pl.when(_LOOKUP).then(name) for name in LOOKUP_COLUMNS},
    "answers": pl.when(_LOOKUP).then(pl.col("answers").str.head(limits.ANSWERS_LENGTH)),
}
# Alone, a column of this name may hold anything, such as the Windows domain of the user.
_DOMAIN = {"domain": pl.when(pl.col("server_name").is_not_null()).then("domain")}

NATIVE = Format(
    "native",
    "native",
    marks="src_ip|dst_ip",
    names={name: name for name in FLOW_SCHEMA if name != "line"}
    | {"conn_state": "state|conn_state", "attack": "detailed-label"}
    | {"sampling_rate": "sampling_rate"},
    derived=_DOMAIN | _LOOKUP_FIELDS,
)
_TS = (pl.col("ts") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
_FLOW = [
    _TS.dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ"),
    *(
        pl.col(name).alias("state" if name == "conn_state" else name)
        for name in FLOW_SCHEMA
        if name not in ("ts", "label", "line")
    ),
]


def own_format(columns: Mapping[str, str]) -> Format:
    """The native record, with the user's name for some fields. `end` may replace `duration`."""
    fields = [*(NATIVE.names.keys() - {"conn_state", "attack"}), "state", "end"]
    if unknown := [field for field in columns if field not in fields]:
        raise RarepathError(
            f"a record has no field {unknown[0]!r}; it has {', '.join(sorted(fields))}"
        )
    taken = set(map(plain, columns.values()))
    if "" in taken or len(taken) < len(columns):
        raise RarepathError(
            "each field needs a column of its own, with a letter or digit in its name"
        )
    # In a table of the user's own, `sensor` is rather a place than a kind of source.
    names = {
        field: name
        for field, name in NATIVE.names.items()
        if field != "sensor" and taken.isdisjoint(map(plain, name.split("|")))
    }
    given = {
        "conn_state" if field == "state" else field: name.replace("|", " ").replace("+", " ")
        for field, name in columns.items()
    }
    names = {field: field for field in NATIVE.required} | names | given
    derived = {"duration": ELAPSED} if "end" in given and "duration" not in given else {}
    if {"domain", "server_name"} <= names.keys() and "domain" not in given:
        derived |= _DOMAIN
    return replace(
        NATIVE, marks=f"{names['src_ip']}|{names['dst_ip']}", names=names, derived=derived, own=True
    )


def native_lines(frame: pl.DataFrame) -> list[bytes]:
    """One message per record, without its label: JSON for a flow, CSV for a KDD row."""
    if "ts" not in frame:
        text = frame.select(KDD_FEATURES).write_csv(include_header=False)
    else:
        frame = completed(frame)
        unused = [
            name
            for name, default in FLOW_DEFAULTS.items()
            if (frame[name].drop_nulls().is_empty() if default is None else not frame[name].any())
        ]
        text = frame.select(_FLOW).drop(unused).write_ndjson()
    return text.encode().split(b"\n")[:-1]


def native_json(frame: pl.DataFrame) -> str:
    """One line of JSON per record, with its label."""
    columns = [*KDD_FEATURES, "sensor"] if "ts" not in frame else _FLOW
    return frame.select(*columns, "label").write_ndjson()
