"""Fitting one model to some of the training records, in passes over all of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline import hsmm
from pipeline.ahead import ahead
from pipeline.arrays import Flags, Integers
from pipeline.detector.learning.measuring import ceilings
from pipeline.detector.learning.steps import HSMM_STRETCH, HSMM_SYMBOLS, Steps
from pipeline.detector.model.baseline import Baseline
from pipeline.detector.model.version import Model
from pipeline.detector.policy.threshold import Calibration
from pipeline.detector.settings import DetectorSettings
from pipeline.records.kinds import kind_of_batch
from pipeline.signals.entropy import Durations
from pipeline.spool import Spool
from pipeline.states.encoding import Encoding
from pipeline.states.pcstream import PcStream

CONTEXT_RECORDS = 200_000  # Contexts are learned from at most this many records, evenly spaced.
MIN_MODELLED = 50  # records
MINI_BATCH = 512
ENCODED_AT_ONCE = 64 * MINI_BATCH


@dataclass(frozen=True)
class Fit:
    model: Model  # with no calibration yet
    pcstream: PcStream


def fit(records: Spool, modelled: Flags, chosen: Flags, settings: DetectorSettings) -> Fit:
    """Learn the states, the chain and the HSMM from the `chosen` records."""
    if np.sum(chosen & modelled) < MIN_MODELLED:  # as in a log of replies alone
        modelled = np.ones_like(modelled)
    encoding, pcstream = _contexts(records, chosen & modelled, settings)
    contexts = pcstream.contexts

    def located() -> Iterator[pl.DataFrame]:
        for batch, places in records.with_places(_encoded_columns(records)):
            rows = contexts.nearest(encoding.encode(batch).vectors)[0]
            yield batch.select(
                "key", "^ts$", row=rows, chosen=chosen[places], modelled=modelled[places]
            )

    steps = Steps.of(ahead(located()), contexts.ids, int(np.sum(chosen & modelled)))
    model = Model(
        version=1,
        settings=settings,
        encoding=encoding,
        contexts=contexts,
        merged=dict(pcstream.merged),
        next_state=pcstream.next_id,
        counts=steps.counts,
        durations=fit_durations(steps.stretches, contexts.ids, version=1),
        baseline=Baseline(steps.support),
        calibration=Calibration({}, 0.0),
        age=0.0,
    )
    baseline = Baseline(steps.support, ceilings(model, records, chosen, steps.rows))
    return Fit(replace(model, baseline=baseline), pcstream)


def fit_durations(steps: pl.DataFrame, states: Integers, version: int) -> Durations:
    """Train the HSMM on sequences of `row`, one for each value of `run`.

    Of long ones it takes stretches from all over, so that it sees nights and weekends too.
    """
    stretch = pl.int_range(pl.len()).over("run") // HSMM_STRETCH
    runs = steps.group_by("run", stretch.alias("stretch"), maintain_order=True).agg("row")["row"]
    # Drawn at random: a fixed stride could miss some hosts altogether.
    drawn = np.random.default_rng(0).random(len(runs)) < HSMM_SYMBOLS / len(steps)
    sequences = runs.filter(drawn).to_list()
    return Durations(hsmm.train(sequences, len(states)).model, states, version)


def _contexts(
    records: Spool, chosen: Flags, settings: DetectorSettings
) -> tuple[Encoding, PcStream]:
    stride, before, parts = int(chosen.sum()) // CONTEXT_RECORDS + 1, 0, []
    for batch, places in records.with_places(_encoded_columns(records)):
        some = np.flatnonzero(chosen[places])
        parts.append(batch[some[-before % stride :: stride]])
        before += len(some)
    sample = pl.concat(parts)
    encoding = Encoding.fit(sample)
    pcstream = PcStream.empty(settings.pcstream, encoding.width)
    for part in sample.iter_slices(ENCODED_AT_ONCE):
        vectors, keys = encoding.encode(part).vectors, part["key"].to_numpy()
        for start in range(0, len(part), MINI_BATCH):
            pcstream.learn(vectors[start : start + MINI_BATCH], keys[start : start + MINI_BATCH])
    pcstream.finish()
    return encoding, pcstream


def _encoded_columns(records: Spool) -> list[str]:
    kind = kind_of_batch(next(iter(records)))
    return ["sensor", "key", *kind.feature_columns, *(["ts"] if kind.has_hosts else [])]
