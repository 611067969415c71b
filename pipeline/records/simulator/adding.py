"""Adding attacks to the logs of any network, as its own sensor would have written them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.errors import RarepathError
from pipeline.records.schema import END
from pipeline.records.simulator.exporter import one_way
from pipeline.records.simulator.frames import as_records, uids
from pipeline.records.simulator.network import IDENTITY, Network
from pipeline.records.simulator.scene import Scene, Stage
from pipeline.records.simulator.techniques import TECHNIQUES


class Drawn(NamedTuple):
    """One attack. Each of its rows has an `id` of its own, and its stage as its `label`."""

    technique: str
    size: float  # as measured on the rows, which is less than was asked if time ran out
    stages: list[Stage]
    rows: pl.DataFrame


def draw(
    network: Network,
    technique: str,
    begin: float,
    *,
    size: float | None = None,
    seconds: float | None = None,
    host: str | None = None,
    seed: int = 0,
) -> Drawn:
    """Draw an attack that starts at `begin`, in seconds since the epoch, and has `seconds` to run.

    The seed chooses the variant and the host, whatever the size. Raises NoPlaceError if the network
    lacks what the technique needs.
    """
    if not (known := TECHNIQUES.get(technique)):
        raise RarepathError(
            f"no attack is named {technique!r}; choose from {', '.join(TECHNIQUES)}"
        )
    rng, ids = np.random.default_rng([seed % 2**64, *technique.encode()]).spawn(2)
    anyone = network.workstations[rng.integers(len(network.workstations))]
    scene = Scene(network, rng, host or anyone, begin, seconds or known.seconds, size)
    stages = known.stages(technique, scene)
    labelled = [
        frame.with_columns(label=pl.lit(stage.name)) for stage, frames in stages for frame in frames
    ]
    rows = pl.concat(labelled, how="diagonal_relaxed")
    told = [stage for stage, _ in stages]
    return Drawn(technique, known.unit.of(rows), told, as_logged(network, rows, ids))


def with_attacks(records: pl.DataFrame, attacks: Iterable[Drawn]) -> pl.DataFrame:
    """The records and the attacks' rows in the order in which they end, as a sensor writes them."""
    parts = [records, *(attack.rows for attack in attacks)]
    return pl.concat(parts, how="diagonal_relaxed").sort(END, maintain_order=True)


def as_logged(network: Network, rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Connections as the network's sensor would have written them, each with a new id."""
    if network.one_way:
        rows = one_way(rows, until=np.inf)
    elif not network.leases.is_empty():
        rows = _with_devices(rows.sort("ts"), network.leases)
    blank = (pl.lit(None).alias(name) for name in network.blank_columns)
    rows = rows.with_columns(*blank, id=uids(rng, len(rows)), sensor=pl.lit(network.sensor))
    return as_records(rows).sort(END, maintain_order=True)


def _with_devices(rows: pl.DataFrame, leases: pl.DataFrame) -> pl.DataFrame:
    """Give each inside address the device that had it at the time."""
    source, target = (
        rows.select("ts", src_ip=end)
        .join_asof(leases, on="ts", by="src_ip", check_sortedness=False)
        .select(IDENTITY)
        for end in ("src_ip", "dst_ip")
    )
    outgoing = rows["src_local"]
    return rows.with_columns(
        *(source[name].zip_with(outgoing, target[name]) for name in ("host_name", "host_mac")),
        src_device=source["src_device"],
        dst_device=target["src_device"],
    )
