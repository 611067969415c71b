"""What every technique of attack states about itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import polars as pl
from polars import col

from pipeline.records.simulator.scene import Frames, Scene, Stages

Run = Callable[[Scene], Frames]


class Unit(StrEnum):
    """What the size of an attack counts."""

    CONNECTIONS = "connections"
    LOOKUPS = "lookups"
    BYTES = "bytes"
    SECONDS = "seconds"
    HOSTS = "hosts"

    def of(self, rows: pl.DataFrame) -> float:
        """The size of an attack's connections. Lookups that only find its server do not count."""
        dns = col("service").eq_missing("dns")
        measures = {
            Unit.CONNECTIONS: (~dns).sum(),
            Unit.LOOKUPS: (dns & col("src_bytes").is_not_null()).sum(),
            Unit.BYTES: pl.max_horizontal(pl.sum("src_bytes", "dst_bytes")),
            Unit.SECONDS: col("duration").sum(),
            Unit.HOSTS: col("dst_ip").n_unique(),
        }
        return round(float(rows.select(measures[self]).item()))


@dataclass(frozen=True)
class Technique:
    attack_id: str  # in MITRE ATT&CK
    kinds: tuple[str, ...]  # of alert, any of which would be right
    unit: Unit
    sizes: tuple[float, float] | None  # loud and faint; None for a script of one size
    seconds: float  # how long it usually lasts
    run: Run | Callable[[Scene], Stages]
    # Chooses the host, if that is not a workstation.
    host: Callable[[Scene], str] | None = None
    inbound: bool = False

    def stages(self, name: str, scene: Scene) -> Stages:
        """With no size, what repeats goes on until the scene ends, and anything else is loud."""
        if self.sizes and scene.size == math.inf and self.unit in (Unit.BYTES, Unit.HOSTS):
            scene.size = self.sizes[0]
        if self.host:
            scene.host = self.host(scene)
        drawn = self.run(scene)
        return drawn if isinstance(drawn, list) else [(scene.stage(name, self.inbound), drawn)]
