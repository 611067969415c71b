"""The recorded networks, each cut into a baseline and later traffic."""

import json
from typing import NamedTuple

import polars as pl

from pipeline.records import as_batch
from pipeline.records.schema import BENIGN, END


class Recording(NamedTuple):
    name: str
    home: list[str]
    baseline: pl.DataFrame
    later: pl.DataFrame


def networks(data, names=()):
    """Those of `networks/networks.json`. Rows that their publishers call attacks are left out."""
    for name, entry in json.loads((data / "networks/networks.json").read_text()).items():
        if names and name not in names:
            continue
        flows = as_batch(data / "networks" / entry["file"]).sort(END, maintain_order=True)
        if flows["label"].is_not_null().any():
            flows = flows.filter(label=BENIGN)
        parts = (flows.filter(side) for side in (entry["cut"] > END, entry["cut"] <= END))
        yield Recording(name, entry["home"], *parts)
