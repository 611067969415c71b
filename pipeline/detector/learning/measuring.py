"""Every signal's measures of the training records, and the sample that baselines are fitted to."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Integers
from pipeline.columns import extended
from pipeline.detector.evidence import Reading, Weighed, measure, weigh
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import facts
from pipeline.detector.policy.threshold import spells
from pipeline.detector.stages.assign import locate
from pipeline.detector.tracking.tracker import Tracker
from pipeline.signals.baselines import Training
from pipeline.signals.observations import Traits
from pipeline.signals.reach import search
from pipeline.spool import Spool

SAMPLED = 200_000  # records, drawn evenly
OF_A_STATE = 3000  # records; a rare state gives this many besides, or all that it has

_TRAITS = [field.name for field in fields(Traits) if field.name != "familiar"]
_KNOWN_BY = ("client", "server", "port", "clock")  # what familiarity is looked up by


class Measured(NamedTuple):
    chosen: pl.DataFrame  # traits and measures
    contacts: pl.DataFrame | None  # the same flows, as a census takes them
    others: pl.DataFrame  # traits and measures, and each one's `place` in the batch


def measured_batches(
    model: Model, records: Spool, chosen: Flags, searching: bool
) -> Iterator[Measured]:
    """Only if it is `searching` do the others get the measures that take a path search."""
    tracker, has_hosts = Tracker(model), model.record_kind.has_hosts
    signals = [signal for signal in model.baseline.signals.values() if not signal.searches]
    for batch, places in records.with_places():
        seen, ours = tracker.observe(model, locate(model, batch)), chosen[places]
        columns = {name: getattr(seen, name) for name in _TRAITS}
        columns |= {"client": seen.familiar.client, "server": seen.familiar.server}
        for _, measures in measure(signals, seen, has_hosts):
            columns |= _single(measures)
        measured, contacts = pl.DataFrame(columns), None
        if has_hosts:
            told = facts(seen, columns) | {"clock": seen.clock, "connections": seen.opens}
            contacts = extended(batch, **told).filter(ours)
        others = measured.with_row_index("place").filter(~ours)
        if searching:
            others = extended(others, **_single(search(model, seen.window[~ours])))
        yield Measured(measured.filter(ours), contacts, others)


def weigh_measured(model: Model, measured: pl.DataFrame) -> Weighed:
    """The strength of each signal in rows of `Measured.others`."""
    readings = [
        Reading(signal, signal.measures(*(measured[n].to_numpy() for n in signal.measures._fields)))
        for signal in model.baseline.signals.values()
    ]
    familiar = model.familiarity(*(measured[name].to_numpy() for name in _KNOWN_BY))
    traits = Traits(familiar=familiar, **{name: measured[name].to_numpy() for name in _TRAITS})
    return weigh(readings, traits, {}, model.silent_signals)


class Sample:
    """Of measured records, given how many each context has in all."""

    def __init__(self, records: Integers) -> None:
        self._share = min(SAMPLED / records.sum(), 1.0)
        each = min(OF_A_STATE, SAMPLED / len(records))
        self._shares = np.maximum(each / np.maximum(records, 1), self._share)
        self._random = np.random.default_rng(0)
        self._parts: list[pl.DataFrame] = []

    def add(self, measured: pl.DataFrame) -> None:
        lots = self._random.random(len(measured))
        drawn = lots < self._shares[measured["context"].to_numpy()]
        self._parts.append(extended(measured, even=lots < self._share).filter(drawn))

    def training(self) -> Training:
        return Training(pl.concat(self._parts), len(self._shares), spells(), self._share)


def _single(measures: Any) -> dict[str, NDArray[Any]]:
    return {
        name: values.astype(np.float32) if values.dtype == float else values
        for name, values in measures._asdict().items()
    }
