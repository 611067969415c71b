"""rarepath's own record, read and written."""

import polars as pl

from pipeline.records.formats.format import Format
from pipeline.records.schema import FLOW_SCHEMA, KDD_FEATURES

NATIVE = Format(
    "native",
    "native",
    marks="src_ip|dst_ip",
    names={name: name for name in FLOW_SCHEMA if name != "line"}
    | {"conn_state": "state|conn_state", "attack": "detailed-label"},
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


def native_lines(frame: pl.DataFrame) -> list[bytes]:
    """One message per record, without its label: JSON for a flow, CSV for a KDD row."""
    if "ts" not in frame:
        text = frame.select(KDD_FEATURES).write_csv(include_header=False)
    else:
        text = frame.select(_FLOW).write_ndjson()
    return text.encode().split(b"\n")[:-1]


def native_json(frame: pl.DataFrame) -> str:
    """One line of JSON per record, with its label."""
    columns = [*KDD_FEATURES, "sensor"] if "ts" not in frame else _FLOW
    return frame.select(*columns, "label").write_ndjson()
