"""Training on logs that nobody has cleaned.

A survey of the flows gives the relations and the leads. For the states, each third of the records
is scored by a model of the other two. What stands out is trimmed, the rest sets the thresholds of
the papers' scores, and the final model is fitted to that rest. It all goes in passes over a spool,
and holds only a few bytes for each record.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts import levels
from pipeline.alerts.sentences import message
from pipeline.alerts.state import AlertState
from pipeline.arrays import Flags
from pipeline.detector.learning.fitting import fit
from pipeline.detector.learning.measuring import held_out_scores
from pipeline.detector.learning.peaks import AlertKey, Peaks, Span
from pipeline.detector.learning.spooling import spooled
from pipeline.detector.learning.survey import Survey
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Lead
from pipeline.detector.policy.threshold import ODDNESS, ROWS_A_DAY, Calibration, half_hours
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.score import SCORES
from pipeline.detector.tracking.assembly import modelled_rows
from pipeline.durations import DAY
from pipeline.errors import RarepathError
from pipeline.identity.zones import Zones
from pipeline.ranking.batch import Allow, Policy
from pipeline.records.files import Records
from pipeline.records.kinds import kind_of_batch
from pipeline.records.schema import without_lookups
from pipeline.spool import Spool

MIN_RECORDS = 100
# The stream is cut into blocks, and each entity's blocks go to the folds in turn.
FOLDS, BLOCKS = 3, 12
KEPT_LEADS = 10
# Trimming below this would cut off the tail of ordinary records, from which thresholds are read.
FLAGRANT_NATS = 17.5


class Trained(NamedTuple):
    checkpoint: Checkpoint
    leads: list[AlertState]  # in the training records, the strongest first


def train(records: Records, settings: DetectorSettings) -> Checkpoint:
    """Learn from `records`, all of one sensor and in the order in which they were written."""
    with spooled(records, settings.home_net, settings.exclude) as spool:
        return train_on(spool, settings).checkpoint


def train_on(records: Spool, settings: DetectorSettings, allow: Allow | None = None) -> Trained:
    """Learn from records that are `spooled` already. What is allowed gives no lead."""
    with Spool() as connections:
        for batch in filter(len, map(without_lookups, records)):
            connections.append(batch)
        if len(connections) < MIN_RECORDS:
            raise RarepathError(
                f"training needs at least {MIN_RECORDS} records, and got {len(connections)}"
            )
        if not kind_of_batch(next(iter(records))).has_hosts:
            return Trained(_states(connections, np.zeros(len(records), bool), settings), [])
        survey = Survey.of(records, settings, Policy(settings.ignore, Zones(settings.zones), allow))
        with survey.findings:
            leads = survey.leads(KEPT_LEADS)
        lookups = np.concatenate([batch["lookup"] for batch in records.batches(["lookup"])])
        checkpoint = _states(connections, survey.hostile[~lookups], settings)
    kept = [_lead(state) for state in leads[:KEPT_LEADS]]
    model = replace(checkpoint.model, relations=survey.as_baseline(), leads=kept)
    return Trained(replace(checkpoint, model=model), leads)


def _lead(state: AlertState) -> Lead:
    peer = next(iter(state.ranked[0].peers))
    return Lead(
        levels.name(state), state.addresses[0], peer, message(state), round(levels.score(state), 3)
    )


def _states(records: Spool, hostile: Flags, settings: DetectorSettings) -> Checkpoint:
    """A model with no relations. The `hostile` records are left out of it from the start."""
    has_hosts = kind_of_batch(next(iter(records))).has_hosts
    modelled = modelled_rows(records) if has_hosts else np.ones(len(records), bool)
    # With no time, the budget is a share of the rows.
    alert: AlertKey = ("key", half_hours()) if has_hosts else ("index",)
    # A stay's surprise only grows, so a server that never leaves its state is one long alert.
    stay: AlertKey = ("key", pl.col("clock") // DAY) if has_hosts else alert
    scores = [ODDNESS, *(name for name in SCORES if name != "default")]
    peaks, span, kept = Peaks(dict.fromkeys(scores, alert) | {"duration": stay}), Span(), ~hostile
    _check_enough(kept)
    with _held_out(records, modelled, kept, settings) as held_out:
        # A flagrant record takes along its entity's others of that state and that half hour.
        alike = ("key", "context", half_hours())
        flagrant = pl.concat(
            scored.filter(pl.col(ODDNESS) > FLAGRANT_NATS).select(alike).unique()
            for scored in held_out
        )
        for scored, places in held_out.with_places():
            odd = scored.select("index", *alike).join(flagrant, flagrant.columns, how="semi")
            kept[odd["index"].to_numpy()] = False
            for gathered in (peaks, span):
                gathered.add(scored.filter(kept[places]))
    _check_enough(kept)

    days = span.active_days if has_hosts else int(kept.sum()) / ROWS_A_DAY
    final = fit(records, modelled, kept, settings)
    calibration, trimmed = Calibration(peaks.descending(), days), int(np.sum(~kept))
    model = replace(final.model, calibration=calibration, age=span.seconds, trimmed=trimmed)
    return Checkpoint(model, final.pcstream)


def _check_enough(kept: Flags) -> None:
    if kept.sum() < MIN_RECORDS:
        raise RarepathError("nearly all of these records are scans or floods; train on others")


def _held_out(records: Spool, modelled: Flags, kept: Flags, settings: DetectorSettings) -> Spool:
    """Every score of every record, from a model that has not learned from that record."""
    folds, held_out = np.concatenate(list(_folds(records))), Spool()
    with ExitStack() as stack:
        thirds = []
        for fold in range(FOLDS):
            others = kept & (folds != fold)
            model = fit(records, modelled, others if others.any() else kept, settings).model
            thirds.append(stack.enter_context(held_out_scores(model, records, folds == fold)))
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
