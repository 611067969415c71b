"""The columns of each type of block. They follow from the records' schema and the ranking.

A block that another release left in flight gets today's columns when it is read: those that it
lacks take their defaults, and unknown ones are dropped. The same holds for the terms of a finding.
"""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from pipeline.bus.agents.columns import SOURCE, STAMP
from pipeline.bus.redis.models import Models
from pipeline.bus.step import MESSAGE_TIME
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.policy.withholding import added_columns, sample_columns
from pipeline.detector.stages.assign import assign
from pipeline.detector.stages.score import MEASURES, METRICS
from pipeline.kinds.activity import QUOTED
from pipeline.ranking.batch import record_columns
from pipeline.ranking.findings import TERM_NAMES
from pipeline.records.schema import FLOW_DEFAULTS, FLOW_SCHEMA, KDD, KDD_SCHEMA, MACS
from pipeline.relations.schema import LEVELS

ARRIVAL = (MESSAGE_TIME, "backlog")
SIGHTING = ("sighting",)  # null in the flows of a block that has sightings too
ONLY_FOR_ASSIGN = ("src_local", "dst_local", *MACS)  # columns that no stage after `assign` reads

_MEASURED = [name for name in MEASURES if name not in METRICS]
# Any other column is null.
DEFAULTS = {
    **dict.fromkeys((*_MEASURED, *QUOTED, *LEVELS), pl.lit(0, pl.Float32)),
    "turned": pl.lit(False),
    **dict.fromkeys(("src_zone", "dst_zone", "query_domain"), pl.lit(None, pl.String)),
    **{name: pl.lit(FLOW_DEFAULTS.get(name), dtype) for name, dtype in FLOW_SCHEMA.items()},
}
# What `score` reads and publishes of every record.
TRAJECTORY = (*SOURCE, *STAMP, "entity", "state", "window", "ranked", "flagged", *_MEASURED)


def as_read(frame: pl.DataFrame) -> pl.DataFrame:
    """Records with the columns that a reader gives them, and the bus's own."""
    read = [*KDD_SCHEMA, "entity"] if frame["sensor"][0] == KDD else [*FLOW_SCHEMA]
    read.remove("label")
    return conformed(frame, [*read, *(name for name in (*SOURCE, *ARRIVAL) if name in frame)])


def with_named_terms(findings: pl.DataFrame) -> pl.DataFrame:
    """Name the terms before findings are sent, since another release may have other terms."""
    terms = findings["terms"].to_numpy()
    used = np.flatnonzero(terms.any(axis=0)).tolist() or [0]  # a struct needs a field
    named = pl.DataFrame({TERM_NAMES[place]: terms[:, place] for place in used})
    return findings.with_columns(named.to_struct("terms"))


def conformed(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The frame with exactly these columns. Those that it lacks take their defaults."""
    present = set(frame.columns)
    return frame.select(
        name if name in present else DEFAULTS.get(name, pl.lit(None)).alias(name)
        for name in dict.fromkeys(names)
    )


def _assigned(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """What `assign` derives from a record is worked out, but a record is never turned again.

    Its entity would change, and with it the partition that the block should have gone to.
    """
    derived = without(assign(model, as_read(frame)), *ONLY_FOR_ASSIGN)
    whole = frame.hstack(without(derived, "turned", *frame.columns))
    return conformed(whole, (*derived.columns, *STAMP))


def _states(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    if "sighting" not in frame:
        return _assigned(model, frame)
    is_flow = frame["sighting"].is_null()
    if not is_flow.any():
        return frame
    flows = _assigned(model, frame.filter(is_flow))
    order = pl.concat([is_flow.arg_true(), (~is_flow).arg_true()]).arg_sort()
    both = pl.concat([flows, frame.filter(~is_flow)], how="diagonal_relaxed")
    return both[order].select(*flows.columns, *SIGHTING)


def _samples(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    kind = model.record_kind
    return conformed(frame, (*sample_columns(kind), *added_columns(kind), *STAMP))


def _findings(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    kind, terms = model.record_kind, np.zeros((len(frame), len(TERM_NAMES)), np.float32)
    for term in frame["terms"].struct.unnest():
        if term.name in TERM_NAMES:
            terms[:, TERM_NAMES.index(term.name)] = term.to_numpy()
    read = (*record_columns(kind), *(QUOTED if kind.has_hosts else ()))
    return conformed(frame.with_columns(terms=pl.Series(terms)), (*frame.columns, *read))


_TYPES: dict[str, Callable[[Model, pl.DataFrame], pl.DataFrame]] = {
    "states": _states,
    "samples": _samples,
    "trajectories": lambda _, frame: conformed(frame, TRAJECTORY),
    "suspects": lambda _, frame: conformed(frame, (*frame.columns, *TRAJECTORY)),
    "flagged": _findings,
}


class BlockReader:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._current: dict[tuple[object, ...], list[str]] = {}  # the order of known columns

    def __call__(self, block_type: str, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with today's columns, in one order for each type."""
        names = frame.columns
        signature = (block_type, *names)
        if order := self._current.get(signature):
            return frame if order == names else frame[order]
        if block_type == "warm_up":
            today = as_read(frame)
        elif model := self._models.live():
            today = _TYPES[block_type](model, frame)
        else:
            return frame  # Redis was emptied, so its agent drops it
        if dict(today.schema) == dict(frame.schema):
            self._current[signature] = today.columns
        return today
