"""Rows of KDD'99 and NSL-KDD, which have features in place of times and addresses."""

from polars import col

from pipeline.records.fields import KDD_FIELDS
from pipeline.records.formats.format import Format
from pipeline.records.schema import KDD, KDD_FEATURES, KDD_SCHEMA

KDD_ROWS = Format(
    KDD,
    KDD,
    marks="protocol_type|dst_host_count",
    names={name: name for name in KDD_FEATURES}
    | {"label": "label|labels|class|attack|attack_type|outcome|target"},
    derived={
        "protocol_type": col("protocol_type").str.to_lowercase(),
        "flag": col("flag").str.to_uppercase(),
        "label": col("label").str.strip_chars_end("."),
    },
    schema=KDD_SCHEMA,
    kinds=KDD_FIELDS,
    required=KDD_FEATURES,
)
