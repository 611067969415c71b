"""Which kind of activity a record shows."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.signals.registry import KINDS, SIGNALS

KIND_NAMES = tuple(KINDS)
SPECIFIC = tuple(name for name, kind in KINDS.items() if kind.specific)


def record_kinds(records: pl.DataFrame) -> NDArray[np.uint8]:
    """Places in KIND_NAMES, by each record's `cause`."""
    causes = records["cause"]
    names = cast(pl.Enum, causes.dtype).categories.to_list()
    kinds = np.array([KIND_NAMES.index(SIGNALS[name].kind.name) for name in names], np.uint8)
    return kinds.take(causes.to_physical().to_numpy())


def with_own_peers(flows: pl.DataFrame) -> pl.DataFrame:
    """Change the `peer` of flows whose `cause` has its own, as a DNS tunnel has its domain."""
    for name, signal in SIGNALS.items():
        if (column := signal.kind.peer) and flows[column].null_count() < len(flows):
            own = pl.when(pl.col("cause") == name).then(column)
            flows = flows.with_columns(peer=pl.coalesce(own, "peer"))
    return flows
