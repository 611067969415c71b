"""Which training records are left out: those of the spells in which an entity was flagrant."""

from collections.abc import Iterable, Mapping

import polars as pl

from pipeline.detector.evidence import CAUSES, EVIDENCE
from pipeline.detector.learning.peaks import NEAR
from pipeline.detector.policy.threshold import spells
from pipeline.signals.registry import SIGNALS

FLAGRANT = 1.25  # evidence, as of a medium alert; the spell's records that come NEAR go with it
SCAN = 200  # a fan-out from one of our own hosts that is a scan however often it recurs
TRIMMING_BUDGET = 10.0  # fixed, so that the user's budget does not change what is learned


class Trimming:
    def __init__(self, held_out: Iterable[pl.DataFrame], thresholds: Mapping[str, float]) -> None:
        # Floods and scans are judged by their floors, or they would set their own thresholds.
        self._evidence = pl.max_horizontal(
            pl.col(f"evidence_{name}")
            / (thresholds[name] if SIGNALS[name].finding == "outlier" else 1)
            for name in EVIDENCE
            if SIGNALS[name].finding
        )
        signs = {
            "flagrant": self._evidence > FLAGRANT,
            "scanning": (pl.col("fan_out") >= SCAN) & ~pl.col("inbound"),
        }
        found = (
            scored.select("key", spells(), **signs).filter(pl.any_horizontal(*signs)).unique()
            for scored in held_out
        )
        self._spells = pl.concat(found).group_by("key", "spell").agg(pl.col(*signs).any())

    def marked(self, scored: pl.DataFrame) -> pl.DataFrame:
        """Add `outlier`, and give a scan's records that `cause`."""
        scan = pl.col("scanning") & (pl.col("fan_out") > 0)
        outlier = pl.col("flagrant") & (self._evidence > NEAR)
        return (
            scored.with_columns(spells())
            .join(self._spells, ["key", "spell"], how="left", maintain_order="left")
            .with_columns(
                outlier=(outlier | scan).fill_null(False),
                cause=pl.when(scan).then(pl.lit("fan_out", CAUSES.dtype)).otherwise("cause"),
            )
        )
