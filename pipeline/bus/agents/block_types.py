"""The columns of each type of block. They follow from the records' schema and the signals.

A block that another release left in flight gets today's columns when it is read: those that it
lacks take their defaults, and unknown ones are dropped.
"""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from pipeline.bus.agents.columns import SOURCE, STAMP
from pipeline.bus.redis.models import Models
from pipeline.bus.step import MESSAGE_TIME
from pipeline.columns import without
from pipeline.detector.alerting import alert_columns
from pipeline.detector.evidence import CAUSES, EVIDENCE
from pipeline.detector.model.version import Model
from pipeline.detector.policy.withholding import SAMPLE_DEFAULTS, sample_columns
from pipeline.detector.stages.assign import assign
from pipeline.records.schema import FLOW_DEFAULTS, FLOW_SCHEMA, KDD, KDD_SCHEMA, MACS
from pipeline.signals.registry import QUOTED, SIGNALS

ARRIVAL = (MESSAGE_TIME, "backlog")
VERDICTS = ("opens", "watched", "settled")  # of `update`, by which the grouper correlates hosts
SIGHTING = ("sighting",)  # null in the flows of a block that has sightings too
SUMMED = "summed"  # in a block of format 1: all its evidence, yet to be divided by the threshold
SPENT = ("src_local", "dst_local", *MACS)  # columns that no stage after `assign` reads


def _signal_columns(searches: bool) -> dict[str, pl.Expr]:
    return {
        name: pl.lit(signal.unmeasured.get(name, 0), pl.Float32)
        for signal in SIGNALS.values()
        if signal.searches == searches
        for name in (*signal.published, *[f"evidence_{signal.name}"] * signal.judges)
    }


_UNSEARCHED = {
    **{name: pl.lit(FLOW_DEFAULTS.get(name), dtype) for name, dtype in FLOW_SCHEMA.items()},
    **dict.fromkeys(QUOTED, pl.lit(0, pl.Float32)),
    "peer_clients": pl.lit(0, pl.Int32),
    "peer_first_seen": pl.lit(None, pl.Float64),
    "excuse": pl.lit(0, pl.Float32),
    "opens": pl.lit(True),
    "carried": pl.lit(0, pl.Float32),
    **dict.fromkeys(("turned", "watched", "settled"), pl.lit(False)),
    **_signal_columns(searches=False),
}
# Any other column is null.
DEFAULTS = _UNSEARCHED | _signal_columns(searches=True) | {"flagged": pl.lit(True)}
# What `score` reads and publishes of every record.
_SCORED = ("entity", "state", "window", "excuse", "carried", "episode", "distance", "isolation")
TRAJECTORY = tuple(dict.fromkeys((*SOURCE, *STAMP, *_SCORED, *_signal_columns(searches=False))))


def as_read(frame: pl.DataFrame) -> pl.DataFrame:
    """Records with the columns that a reader gives them, and the bus's own."""
    read = [*KDD_SCHEMA, "entity"] if frame["sensor"][0] == KDD else [*FLOW_SCHEMA]
    read.remove("label")
    return conformed(frame, [*read, *(name for name in (*SOURCE, *ARRIVAL) if name in frame)])


def suspects(model: Model, frame: pl.DataFrame) -> list[str]:
    """A trajectory that the grouper may get, with what it would read. `score` adds the rest."""
    told = (name for name in flagged(model) if name in frame or name in _UNSEARCHED)
    return [*dict.fromkeys((*TRAJECTORY, *told))]


def flagged(model: Model) -> list[str]:
    """A record that is flagged or watched."""
    return [*dict.fromkeys((*alert_columns(model.sensor), "flagged", *VERDICTS, *ARRIVAL))]


def conformed(
    frame: pl.DataFrame, names: Iterable[str], defaults: Mapping[str, pl.Expr] = DEFAULTS
) -> pl.DataFrame:
    present = set(frame.columns)
    frame = frame.select(
        name if name in present else defaults.get(name, pl.lit(None)).alias(name)
        for name in dict.fromkeys(names)
    )
    if isinstance(frame.schema.get("cause"), pl.Enum):  # of the signals of the block's release
        cause = pl.col("cause").cast(pl.String).cast(CAUSES.dtype, strict=False)
        frame = frame.with_columns(cause.fill_null(CAUSES[0]))
    return frame


def _assigned(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """What `assign` derives from a record is worked out, but a record is never turned again.

    Its entity would change, and with it the partition that the block should have gone to.
    """
    derived = without(assign(model, as_read(frame)), *SPENT)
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
    names = (*sample_columns(model.record_kind), *SAMPLE_DEFAULTS, *STAMP)
    return conformed(frame, names, {**DEFAULTS, **SAMPLE_DEFAULTS})


def _weighed(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """Give a summed score to the record's cause. The sum's threshold is now that of novelty."""
    evidence = pl.col(SUMMED) / model.signal_thresholds["novelty"]
    if "score" in frame:  # it was flagged
        evidence = evidence.clip(lower_bound=1)
    cause = pl.col("cause").cast(pl.String) if "cause" in frame else pl.lit("novelty")
    columns = {f"evidence_{n}": (evidence * (cause == n)).cast(pl.Float32) for n in EVIDENCE}
    if "score" in frame and model.settings.score == "default":
        columns["score"] = evidence
    return frame.with_columns(**columns)


_TYPES: dict[str, Callable[[Model, pl.DataFrame], pl.DataFrame]] = {
    "states": _states,
    "samples": _samples,
    "trajectories": lambda _, frame: conformed(frame, TRAJECTORY),
    "suspects": lambda model, frame: conformed(frame, suspects(model, frame)),
    "flagged": lambda model, frame: conformed(frame, (*flagged(model), *STAMP)),
}


class BlockReader:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._current: dict[tuple[object, ...], list[str]] = {}  # the order of known columns

    def __call__(self, block_type: str, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with today's columns, in one order for each type."""
        names = frame.columns
        signature = (block_type, *names, frame["cause"].dtype if "cause" in names else None)
        if order := self._current.get(signature):
            return frame if order == names else frame[order]
        if block_type == "warm_up":
            today = as_read(frame)
        elif model := self._models.live():
            today = _TYPES[block_type](model, _weighed(model, frame) if SUMMED in frame else frame)
        else:
            return frame  # Redis was emptied, so its agent drops it
        if dict(today.schema) == dict(frame.schema):
            self._current[signature] = today.columns
        return today
