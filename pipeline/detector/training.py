"""Training on logs that nobody has cleaned.

Each third of the records is scored by a model of the other two. What stands out is trimmed, the
rest sets the thresholds, and the final model is fitted to that rest. It all goes in passes over a
spool, and holds only a few bytes for each record.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags
from pipeline.columns import extended
from pipeline.detector.learning import findings
from pipeline.detector.learning.fitting import fit
from pipeline.detector.learning.measuring import weigh_measured
from pipeline.detector.learning.peaks import Alert, Peaks, Span
from pipeline.detector.learning.spooling import spooled
from pipeline.detector.learning.trimming import TRIMMING_BUDGET, Trimming
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.policy.threshold import DAY, ROWS_A_DAY, Calibration, spells
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.score import SCORES
from pipeline.detector.tracking.assembly import modelled_rows
from pipeline.errors import RarepathError
from pipeline.records.files import Records
from pipeline.records.kinds import kind_of_batch
from pipeline.spool import Spool

LEAST_RECORDS = 100
FOLDS, BLOCKS = 3, 12  # of each entity, a fold has whole blocks from all over the stream

_PAPERS_SCORES: dict[str, pl.Expr] = {n: score for n, score in SCORES.items() if n != "default"}
_NAMING = "^(entity|host|peer|dst_port)$"


def train(records: Records, settings: DetectorSettings) -> Checkpoint:
    """Learn from `records`, all of one sensor and in the order in which they were written."""
    with spooled(records, settings.home_net, settings.exclude) as spool:
        return train_on(spool, settings)


def train_on(records: Spool, settings: DetectorSettings) -> Checkpoint:
    """As `train`, for records that are `spooled` already."""
    if len(records) < LEAST_RECORDS:
        raise RarepathError(
            f"training needs at least {LEAST_RECORDS} records, and got {len(records)}"
        )
    has_hosts = kind_of_batch(next(iter(records))).has_hosts
    modelled = modelled_rows(records) if has_hosts else np.ones(len(records), bool)
    # With no time, the budget is a share of the rows.
    alert: Alert = ("key", spells()) if has_hosts else ("index",)
    # A stay's surprise only grows, so a server that never leaves its state is one long alert.
    stay: Alert = ("key", pl.col("clock") // DAY) if has_hosts else alert
    papers = Peaks(dict.fromkeys(_PAPERS_SCORES, alert) | {"duration": stay})
    signals = Peaks.of_signals(alert)
    trimmed, span, kept = findings.Trimmed(), Span(), np.empty(len(records), bool)
    with _held_out(records, modelled, settings) as held_out:
        untrimmed = _untrimmed(held_out)
        trimming = Trimming(held_out, untrimmed.trained(TRIMMING_BUDGET))
        for scored, (batch, places) in zip(held_out, records.with_places(), strict=True):
            marked = trimming.marked(scored)
            kept[places] = ~marked["outlier"].to_numpy()
            trimmed.add(marked.hstack(batch.select(_NAMING)).filter("outlier"))
            ordinary = marked.filter(kept[places])
            for gathered in (papers, signals, span):
                gathered.add(ordinary)
    if kept.sum() < LEAST_RECORDS:
        raise RarepathError("nearly all of these records are scans or floods; train on others")

    days = untrimmed.days if has_hosts else int(kept.sum()) / ROWS_A_DAY
    final = fit(records, modelled, kept, settings)
    model = replace(
        final.model,
        calibration=Calibration(papers.descending(), days, signals.descending()),
        age=span.seconds,
        findings=trimmed.largest_first() + findings.beacons(final.model.relations),
        trimmed=int(np.sum(~kept)),
    )
    return Checkpoint(model, final.pcstream)


def _held_out(records: Spool, modelled: Flags, settings: DetectorSettings) -> Spool:
    """Every score of every record, from a model that has not learned from that record."""
    folds, held_out = np.concatenate(list(_folds(records))), Spool()
    with ExitStack() as stack:
        thirds = [
            stack.enter_context(_scored(records, modelled, folds == fold, settings))
            for fold in range(FOLDS)
        ]
        for parts in zip(*thirds, strict=True):
            batch = pl.concat(parts).sort("place")
            held_out.append(batch.with_row_index(offset=len(held_out)))
    return held_out


def _folds(records: Spool) -> Iterator[NDArray[np.uint8]]:
    for batch, places in records.with_places(["key"]):
        blocks = np.arange(places.start, places.stop) * BLOCKS // len(records)
        # Shift each entity's folds, or a job that all hosts run one night would be held out whole.
        shift = (batch["key"].to_numpy() >> 60).astype(np.int64)
        yield ((blocks + shift) % FOLDS).astype(np.uint8)


def _scored(records: Spool, modelled: Flags, fold: Flags, settings: DetectorSettings) -> Spool:
    """The records of one fold, by a model of the others."""
    scored = Spool()
    with Spool() as measured:
        model = fit(records, modelled, ~fold, settings, held_out=measured).model
        for batch in measured:
            scored.append(
                extended(batch, **weigh_measured(model, batch).columns()).select(
                    *("place", "key", "server", "clock", "inbound", "cause", "fan_out"),
                    "^evidence_.*$",
                    *(score.cast(pl.Float32).alias(name) for name, score in _PAPERS_SCORES.items()),
                )
            )
    return scored


def _untrimmed(held_out: Spool) -> Calibration:
    peaks, span = Peaks.of_signals(("key", spells())), Span()
    for scored in held_out:
        peaks.add(scored)
        span.add(scored)
    return Calibration({}, span.active_days, peaks.descending())
