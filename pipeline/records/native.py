"""Records written in the native format."""

import polars as pl

from pipeline.records.schema import FLOW_SCHEMA, KDD, KDD_FEATURES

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
    if frame["sensor"][0] == KDD:
        text = frame.select(KDD_FEATURES).write_csv(include_header=False)
    else:
        text = frame.select(_FLOW).write_ndjson()
    return text.encode().split(b"\n")[:-1]


def native_json(frame: pl.DataFrame) -> str:
    """One line of JSON per record, with its label."""
    columns = [*KDD_FEATURES, "sensor"] if frame["sensor"][0] == KDD else _FLOW
    return frame.select(*columns, "label").write_ndjson()
