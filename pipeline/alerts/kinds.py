"""Which kind of activity a record shows."""

from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.signals.registry import KINDS, SIGNALS

KIND_NAMES = tuple(KINDS)
SPECIFIC = tuple(name for name, kind in KINDS.items() if kind.specific)
TELLING = 0.25  # evidence, above which a specific signal names a record
FALLBACK = "novel"  # where the cause is a specific signal with less evidence than that

_SPECIFIC_SIGNALS = [s for name in SPECIFIC for s in SIGNALS.values() if s.kind.name == name]
_VAGUE = {name: signal.kind.name for name, signal in SIGNALS.items() if not signal.kind.specific}


def record_kinds(records: pl.DataFrame) -> NDArray[np.uint8]:
    """Places in KIND_NAMES: by the strongest specific evidence, or else by the record's `cause`."""
    causes = records["cause"]
    names = cast(pl.Enum, causes.dtype).categories.to_list()
    vague = np.array([KIND_NAMES.index(_VAGUE.get(name, FALLBACK)) for name in names], np.uint8)
    codes: NDArray[np.uint8] = vague[causes.to_physical().to_numpy()]
    strongest = np.float32(TELLING)
    for signal in _SPECIFIC_SIGNALS:
        evidence = records[f"evidence_{signal.name}"].to_numpy()
        codes[evidence > strongest] = KIND_NAMES.index(signal.kind.name)
        strongest = np.maximum(evidence, strongest)
    return codes
