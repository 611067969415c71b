"""The embedded runner: the stages in a row, in one process, with no server."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from pipeline.detector.assign import assign
from pipeline.detector.checkpoint import Checkpoint, Position
from pipeline.detector.learner import Learner
from pipeline.detector.model import Model
from pipeline.detector.score import score
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracker import Tracker
from pipeline.detector.update import Allow, update
from pipeline.detector.warm_up import WarmUp
from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts


@dataclass(frozen=True)
class Scored:
    """Records that one version of the model has scored, with their `row` in the run."""

    model: Model
    records: pl.DataFrame


class Detector:
    """Scores records, then learns from them. Given settings and no checkpoint, it warms up first.

    A new version is made after every `refresh` records, wherever batches happen to be cut.
    """

    def __init__(
        self,
        start: Checkpoint | DetectorSettings,
        *,
        frozen: bool = False,
        allow: Allow | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()  # warming, scored, flagged, learned, withheld
        self._learning, self._allow = not frozen, allow
        self._warm_up: WarmUp | None = None
        if isinstance(start, Checkpoint):
            self._start(start)
        else:
            self._warm_up = WarmUp(start)

    @property
    def model(self) -> Model | None:
        """The current version, or None while warming up."""
        return self._learner.model if self._warm_up is None else None

    @property
    def checkpoint(self) -> Checkpoint:
        if self._warm_up is not None:
            raise RarepathError("there is no model to save, since warm-up has not ended")
        position = Position(
            self._tracker.dump(), self._records, self._transitions, [*self._samples]
        )
        return replace(self._learner.checkpoint, position=position)

    def process(self, records: pl.DataFrame) -> Iterator[Scored]:
        """Yield the records in order, apart from those that warm-up takes."""
        if self._warm_up is not None:
            taken, checkpoint = self._warm_up.take(records)
            self.counts["warming"] += taken
            records = records[taken:]
            if checkpoint:
                self._start(checkpoint)
        while len(records):
            model = self._learner.model
            room = (
                max(model.settings.refresh - self._records, 1) if self._learning else len(records)
            )
            yield Scored(model, self._score(model, records[:room]))
            records = records[room:]
            if self._learning and self._records >= model.settings.refresh:
                self._learner.learn(self._transitions, self._samples)
                self._records, self._transitions, self._samples = 0, TransitionCounts.empty(), []

    def _start(self, checkpoint: Checkpoint) -> None:
        self._warm_up = None
        self._learner, self._tracker = Learner(checkpoint), Tracker(checkpoint.model)
        self._records, self._transitions = 0, TransitionCounts.empty()
        self._samples: list[pl.DataFrame] = []
        if position := checkpoint.position:
            self._tracker.apply(position.entities)
            self._records, self._transitions = position.records, position.transitions
            self._samples += position.samples

    def _score(self, model: Model, records: pl.DataFrame) -> pl.DataFrame:
        updated = update(
            model, self._tracker, assign(model, records), learning=self._learning, allow=self._allow
        )
        if updated.samples is not None:
            self._records += len(records)
            self._transitions += updated.transitions
            self._samples.append(updated.samples)
        first = self.counts["warming"] + self.counts["scored"]
        scored = score(model, updated.trajectories)
        self.counts.update(
            scored=len(scored),
            flagged=int(scored["flagged"].sum()),
            learned=int(updated.transitions.total),
            withheld=updated.withheld,
        )
        return scored.with_columns(row=pl.int_range(first, first + len(scored)))
