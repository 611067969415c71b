"""Fitting one model to some of the training records, and measuring all of them with it."""

from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from pipeline import hsmm
from pipeline.arrays import Flags, Floats, Integers
from pipeline.detector.evidence import Reading, Weighed, measure, weigh
from pipeline.detector.model.baseline import Baseline
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import BUSY_STRANGER, ENDS, FACTS, contacts_of, facts
from pipeline.detector.policy.threshold import DAY, Calibration, spells
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import SLICE, locate
from pipeline.detector.tracking.assembly import modelled_rows
from pipeline.detector.tracking.tracker import Tracker
from pipeline.markov import TransitionCounts
from pipeline.records.connections import FAILED
from pipeline.records.kinds import kind_of_batch
from pipeline.relations import Relations
from pipeline.relations.schema import LEVELS
from pipeline.signals.baselines import Training
from pipeline.signals.observations import Durations, Traits
from pipeline.states.encoding import Encoding
from pipeline.states.pcstream import PcStream

CONTEXT_RECORDS = 200_000  # at most, evenly spaced
LEAST_MODELLED = 50  # records
MINI_BATCH = 512
HSMM_SYMBOLS = 30_000  # about, at most
HSMM_STRETCH = 100
BULK = 0.1  # the share of the traffic that gives a state full support
STRAY_HOST_DAYS, SETTLED_HOST_DAYS = 3, 7

_TRAITS = [field.name for field in fields(Traits) if field.name != "familiar"]
_KNOWN_BY = ("client", "server", "port", "clock")  # what familiarity is looked up by
_CHANNEL = ("src_ip", "dst_ip", "proto", "dst_port")
_MEASURED_FACTS = (*LEVELS, "period", "connections", "answered")


@dataclass(frozen=True)
class Fit:
    model: Model  # with no calibration yet
    pcstream: PcStream
    measured: pl.DataFrame  # every record's traits and measures


def fit(identified: pl.DataFrame, chosen: Flags, settings: DetectorSettings) -> Fit:
    """Learn from the `chosen` records. The others still take their place in each sequence."""
    modelled = modelled_rows(identified)
    if np.sum(chosen & modelled) < LEAST_MODELLED:  # as in a log of replies alone
        modelled[:] = True
    places = np.flatnonzero(chosen & modelled)
    sample = identified[places[:: len(places) // CONTEXT_RECORDS + 1]]
    encoding = Encoding.fit(sample)
    pcstream = PcStream.empty(settings.pcstream, encoding.width)
    for part in sample.iter_slices(MINI_BATCH):
        pcstream.learn(encoding.encode(part).vectors, part["key"].to_numpy())
    pcstream.finish()
    contexts = pcstream.contexts

    rows = [contexts.nearest(encoding.encode(p).vectors)[0] for p in identified.iter_slices(SLICE)]
    steps = (
        identified.select("key", day=_days(identified), row=np.concatenate(rows), chosen=chosen)
        .filter(modelled)
        .with_columns(before=pl.col("row").shift().over("key"))
        .filter("chosen")
    )
    hops = steps.drop_nulls("before")
    model = Model(
        version=1,
        settings=settings,
        encoding=encoding,
        contexts=contexts,
        merged=dict(pcstream.merged),
        next_state=pcstream.next_id,
        counts=TransitionCounts.of(contexts.ids[hops["before"]], contexts.ids[hops["row"]]),
        durations=fit_durations(steps.select(run="key", row="row"), contexts.ids, version=1),
        baseline=Baseline.unfitted(_support(steps, len(contexts))),
        calibration=Calibration({}, 0.0),
        age=0.0,
        findings=[],
    )
    if not model.record_kind.has_hosts:
        measured = _measure(model, identified)
    else:
        # Who talks to whom is needed to measure, and what each relation does comes of measuring.
        blank = dict.fromkeys(FACTS, 0.0) | {"connections": pl.len().over(_CHANNEL)}
        plain = identified.filter(chosen).select(*ENDS, clock="ts", answered=~FAILED)
        blank.pop("answered")
        model = replace(model, relations=_relations(plain.with_columns(**blank)))
        measured = _measure(model, identified)
        named = identified.select(ENDS).hstack(measured.select("clock", *_MEASURED_FACTS))
        calm = named.filter(chosen).with_columns(suspect=False, hostile=False, oddity=0.0)
        model = replace(model, relations=_relations(calm))
    baseline = model.baseline.fit(Training(measured.filter(chosen), len(contexts), spells()))
    return Fit(replace(model, baseline=baseline), pcstream, measured)


def _relations(records: pl.DataFrame) -> Relations:
    stray = ~pl.col("answered") & (pl.col("direction") == "inbound")
    kept = records.filter(~stray | (pl.col("connections") >= BUSY_STRANGER))
    return Relations().merged(contacts_of(kept), baseline=True)


def fit_durations(steps: pl.DataFrame, states: Integers, version: int) -> Durations:
    """Train the HSMM on sequences of `row`, one for each value of `run`.

    Of a long baseline it takes stretches from all over, so that it sees nights and weekends too.
    """
    stretch = pl.int_range(pl.len()).over("run") // HSMM_STRETCH
    runs = steps.group_by("run", stretch.alias("stretch"), maintain_order=True).agg("row")["row"]
    # Drawn at random: a fixed stride could miss some hosts altogether.
    drawn = np.random.default_rng(0).random(len(runs)) < HSMM_SYMBOLS / len(steps)
    sequences = runs.filter(drawn).to_list()
    return Durations(hsmm.train(sequences, len(states)).model, states, version)


def weigh_measured(model: Model, measured: pl.DataFrame) -> Weighed:
    """The strength of each signal in rows of `Fit.measured`."""
    readings = [
        Reading(signal, signal.measures(*(measured[n].to_numpy() for n in signal.measures._fields)))
        for signal in model.baseline.signals.values()
    ]
    familiar = model.familiarity(*(measured[name].to_numpy() for name in _KNOWN_BY))
    traits = Traits(familiar=familiar, **{name: measured[name].to_numpy() for name in _TRAITS})
    return weigh(readings, traits, {}, model.silent_signals)


def _days(identified: pl.DataFrame) -> pl.Expr:
    timed = kind_of_batch(identified).has_hosts
    return (pl.col("ts") if timed else pl.int_range(pl.len()).over("key")) // DAY


def _support(steps: pl.DataFrame, contexts: int) -> Floats:
    """By a state's share, or by the hosts and days on which it occurs, as a nightly backup does."""
    shares = np.bincount(steps["row"], minlength=contexts) / len(steps)
    host_days = np.bincount(steps.unique(["key", "day", "row"])["row"], minlength=contexts)
    spread = np.interp(host_days, [STRAY_HOST_DAYS, SETTLED_HOST_DAYS], [0.0, 1.0])
    support: Floats = np.clip(shares / BULK, spread, 1.0)
    return support


def _measure(model: Model, identified: pl.DataFrame) -> pl.DataFrame:
    tracker, has_hosts, parts = Tracker(model), model.record_kind.has_hosts, []
    for part in identified.iter_slices(SLICE):
        seen = tracker.observe(model, locate(model, part))
        columns = {name: getattr(seen, name) for name in _TRAITS}
        columns |= {"client": seen.familiar.client, "server": seen.familiar.server}
        for _, measures in measure(model.baseline.signals.values(), seen, has_hosts):
            # Single precision, since a week of a large network must fit in memory.
            columns |= {
                name: values.astype(np.float32) if values.dtype == float else values
                for name, values in measures._asdict().items()
            }
        parts.append(pl.DataFrame(columns | facts(seen, columns)))
    return pl.concat(parts)
