"""A recorded network, cut into a baseline and later traffic, with what an intruder would pick."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from pipeline.detector.tracking.entities import identify
from pipeline.records import as_batch
from pipeline.records.schema import BENIGN

END = pl.col("ts") + pl.col("duration").fill_null(0)
BUSY = 20  # connections in the baseline, for a host to be worth breaking into
MANY_CLIENTS = 10  # a host with so many is a server


@dataclass
class Network:
    name: str
    home: list[str]
    places: list[str]  # where its sensor can see attacks: "outbound", "internal"
    baseline: pl.DataFrame
    later: pl.DataFrame

    @cached_property
    def days(self):
        """Of the later traffic, counting only hours that have some."""
        return self.later.select((END // 3600).n_unique()).item() / 24

    @cached_property
    def one_way(self):
        return self.baseline["dst_bytes"].is_null().all()

    @cached_property
    def servers(self):
        inside = self._ours.filter(direction="internal")
        clients = inside.group_by("dst_ip").agg(pl.col("src_ip").n_unique().alias("clients"))
        return sorted(clients.filter(pl.col("clients") >= MANY_CLIENTS)["dst_ip"])

    @cached_property
    def workstations(self):
        busy = self._ours.filter(proto="tcp").filter(pl.len().over("src_ip") >= BUSY)["src_ip"]
        return sorted(set(busy) - set(self.servers))

    @cached_property
    def quiet_servers(self):
        """Those that call no more than a handful of outside peers."""
        calls = self._ours.filter(direction="outbound").unique(["src_ip", "dst_ip"])
        return [server for server in self.servers if len(calls.filter(src_ip=server)) <= 5]

    @cached_property
    def _ours(self):
        flows = identify(self.baseline, self.home)
        return flows.filter(
            pl.col("direction").is_in(["internal", "outbound"]),
            pl.col("src_ip").str.contains(".", literal=True),
            turned=False,
        )

    def with_added(self, attacks):
        return pl.concat([self.later, *attacks]).sort(END, maintain_order=True)


def networks(data: Path, names=()):
    """Those of `networks/networks.json`. Rows that their publishers call attacks are left out."""
    for name, entry in json.loads((data / "networks/networks.json").read_text()).items():
        if names and name not in names:
            continue
        flows = as_batch(data / "networks" / entry["file"]).sort(END, maintain_order=True)
        if flows["label"].is_not_null().any():
            flows = flows.filter(label=BENIGN)
        parts = (flows.filter(side) for side in (entry["cut"] > END, entry["cut"] <= END))
        yield Network(name, entry["home"], entry["places"], *parts)
