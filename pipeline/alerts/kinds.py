"""The kinds of activity that an alert can name, and which of them a record shows."""

from typing import Literal, cast, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

Kind = Literal["scan", "burst", "beacon", "upload", "streak", "order", "novel"]
KINDS = get_args(Kind)

# Any of these also makes its records novel, out of order or repetitive, so it is named first.
SPECIFIC: dict[Kind, str] = {
    "scan": "evidence_fan_out",
    "burst": "evidence_pace",
    "beacon": "evidence_rhythm",
    "upload": "evidence_volume",
}
TELLING = 0.25  # evidence
VAGUE: dict[str, Kind] = {"dwell": "streak", "order": "order", "reach": "order", "entropy": "order"}


def record_kinds(records: pl.DataFrame) -> NDArray[np.uint8]:
    """Places in KINDS: by the strongest specific evidence, or else by the record's `cause`."""
    causes = records["cause"]
    names = cast(pl.Enum, causes.dtype).categories.to_list()
    vague = np.array([KINDS.index(VAGUE.get(name, "novel")) for name in names], np.uint8)
    codes: NDArray[np.uint8] = vague[causes.to_physical().to_numpy()]
    strongest = np.float32(TELLING)
    for kind, column in SPECIFIC.items():
        evidence = records[column].to_numpy()
        codes[evidence > strongest] = KINDS.index(kind)
        strongest = np.maximum(evidence, strongest)
    return codes


def port_names(records: pl.DataFrame) -> pl.Expr:
    """Such as `tcp/22` or `icmp`, and `tcp/http` for a KDD row."""
    if "protocol_type" in records:
        return pl.concat_str("protocol_type", "service", separator="/")
    protocol = pl.col("proto").fill_null("ip")
    port = pl.when(protocol != "icmp").then("dst_port")
    return pl.concat_str(protocol, port, separator="/", ignore_nulls=True)
