"""Training on logs that nobody has cleaned.

Each third of the records is scored by a model of the other two. What stands out is trimmed and
reported, the rest sets the threshold, and the final model is fitted to that rest.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.columns import extended
from pipeline.detector.evidence import CAUSES, EVIDENCE
from pipeline.detector.exclusion import excluded
from pipeline.detector.learning import findings
from pipeline.detector.learning.fitting import fit, weigh_measured
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.policy.threshold import (
    DAY,
    ROWS_A_DAY,
    SPELL,
    Calibration,
    covered,
    peaks_of,
    spells,
)
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.score import SCORES
from pipeline.detector.tracking.entities import identify
from pipeline.errors import RarepathError
from pipeline.records.files import Records, as_batch
from pipeline.records.kinds import kind_of_batch
from pipeline.signals.registry import SIGNALS

LEAST_RECORDS = 100
FOLDS, BLOCKS = 3, 12  # of each entity, a fold has whole blocks from all over the stream

FLAGRANT = 1.35  # evidence; with it, the same spell's records that come near the threshold go too
NEAR = 0.75
SCAN = 200  # a fan-out from one of our own hosts that is a scan however often it recurs
TRIMMING_BUDGET = 10.0  # fixed, so that the user's budget does not change what is learned
_PAPERS_SCORES: dict[str, pl.Expr] = {n: score for n, score in SCORES.items() if n != "default"}


def train(records: Records, settings: DetectorSettings) -> Checkpoint:
    """Learn from `records`, all of one sensor and in the order in which they were written."""
    records = as_batch(records)
    if settings.exclude:
        records = records.filter(~excluded(records, settings.exclude))
    if len(records) < LEAST_RECORDS:
        raise RarepathError(
            f"training needs at least {LEAST_RECORDS} records, and got {len(records)}"
        )
    identified = identify(records.drop("label", strict=False), settings.home_net)
    held_out = _held_out(identified, settings)
    has_hosts = kind_of_batch(records).has_hosts
    days = held_out.select(spells().n_unique()).item() * SPELL / DAY
    named = held_out.hstack(identified.select(_naming(identified)))
    named = _with_outliers(named, Calibration({}, days, _signal_peaks(named, "key", spells())))
    outliers = named["outlier"].to_numpy()
    kept = named.filter(~outliers)
    if len(kept) < LEAST_RECORDS:
        raise RarepathError("nearly all of these records are scans or floods; train on others")

    found = findings.trimmed(named.filter(outliers))
    alert: tuple[str | pl.Expr, ...] = ("key", spells())
    if has_hosts:
        found += findings.beacons(kept)
    else:  # with no time, the budget is a share of the rows
        alert, days = ("index",), len(kept) / ROWS_A_DAY
    peaks = {name: peaks_of(kept, pl.col(name), *alert) for name in _PAPERS_SCORES}
    final = fit(identified, ~outliers, settings)
    model = replace(
        final.model,
        calibration=Calibration(peaks, days, _signal_peaks(kept, *alert)),
        age=covered(kept["clock"].to_numpy(), longest_gap=DAY / 2),
        findings=found,
    )
    return Checkpoint(model, final.pcstream)


def _held_out(identified: pl.DataFrame, settings: DetectorSettings) -> pl.DataFrame:
    """Every score of every record, from a model that has not learned from that record."""
    blocks = np.arange(len(identified)) * BLOCKS // len(identified)
    # Shift each entity's folds, or a job that all hosts run one night would be held out whole.
    folds = (blocks + (identified["key"].to_numpy() >> 60).astype(np.int64)) % FOLDS
    parts = []
    for fold in range(FOLDS):
        others = fit(identified, folds != fold, settings)
        measured = others.measured.with_row_index().filter(folds == fold)
        weighed = weigh_measured(others.model, measured)
        parts.append(
            extended(measured, **weighed.columns()).select(
                *("index", "key", "server", "clock", "inbound", "cause"),
                *("fan_out", "rhythm", "period", "^evidence_.*$"),
                *(score.cast(pl.Float32).alias(name) for name, score in _PAPERS_SCORES.items()),
            )
        )
    return pl.concat(parts).sort("index")


def _naming(identified: pl.DataFrame) -> list[str]:
    return [n for n in ("entity", "host", "peer", "dst_port", "direction") if n in identified]


def _signal_peaks(scored: pl.DataFrame, *alert: str | pl.Expr) -> dict[str, Floats]:
    """A specific behaviour is one alert for as long as it goes on. A vague one is one `alert`."""
    peaks = {}
    for name in EVIDENCE:
        kind, strength = SIGNALS[name].kind, pl.col(f"evidence_{name}")
        lasting = ("key", pl.col("clock") // DAY) if kind.of_host else ("key", "server")
        high = scored.filter(strength > NEAR)
        peaks[name] = peaks_of(high, strength, *(lasting if kind.specific else alert))
    return peaks


def _with_outliers(scored: pl.DataFrame, untrimmed: Calibration) -> pl.DataFrame:
    """Mark the high-scoring records of those spells in which an entity did something flagrant."""
    thresholds = untrimmed.trained(TRIMMING_BUDGET)
    evidence = pl.max_horizontal(
        pl.col(f"evidence_{name}") / (1 if SIGNALS[name].hostile else thresholds[name])
        for name in EVIDENCE
        if SIGNALS[name].finding
    )
    outlier = (evidence > FLAGRANT).any().over("key", spells()) & (evidence > NEAR)
    scanning = (pl.col("fan_out") >= SCAN) & ~pl.col("inbound")
    scan = scanning.any().over("key", spells()) & (pl.col("fan_out") > 0)
    cause = pl.when(scan).then(pl.lit("fan_out", CAUSES.dtype)).otherwise("cause")
    return scored.with_columns(outlier=outlier | scan, cause=cause)
