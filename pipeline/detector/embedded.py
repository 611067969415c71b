"""The embedded runner: the stages in a row, in one process, with no server."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline.columns import extended
from pipeline.detector.learning.learner import Learner
from pipeline.detector.learning.warm_up import WarmUp
from pipeline.detector.model.checkpoint import Checkpoint, Position, Round
from pipeline.detector.model.version import Model
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import unlabelled, with_states
from pipeline.detector.stages.score import score
from pipeline.detector.stages.update import update
from pipeline.detector.tracking.description import Description
from pipeline.detector.tracking.tracker import Tracker
from pipeline.durations import HOUR
from pipeline.errors import RarepathError
from pipeline.ranking.batch import Allow, Indicators
from pipeline.records.files import Records, as_batch
from pipeline.records.schema import count_lookups

# A small network would take weeks over `refresh` records, so this much time will do as well.
ROUND_SECONDS = 12 * HOUR
ROUND_RECORDS = 500  # Even after that time, a version needs this many records.


@dataclass(frozen=True)
class Scored:
    """Records that one version of the model has scored, with their `row` in the run.

    DNS lookups get no score of their own, so there may be findings and no records.
    """

    model: Model
    records: pl.DataFrame
    findings: pl.DataFrame  # see `pipeline.ranking.findings`


@dataclass(frozen=True)
class Prepared:
    """A batch, with the part of the detector's work that needs no model and no earlier record."""

    records: pl.DataFrame
    identified: pl.DataFrame
    description: Description

    def __getitem__(self, rows: slice) -> "Prepared":
        return Prepared(self.records[rows], self.identified[rows], self.description[rows])


class Detector:
    """Scores records, then learns from them. Given settings and no checkpoint, it warms up first.

    The records themselves say when a new version is made, wherever batches happen to be cut.
    """

    def __init__(
        self,
        start: Checkpoint | DetectorSettings,
        *,
        frozen: bool = False,
        metrics: bool = True,  # whether records get Metrics 1 to 3, which alerts do not need
        allow: Allow | None = None,
        confirmed: Allow | None = None,
        indicators: Indicators | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()  # warming, scored, flagged, learned, withheld
        self._learning, self._allow, self._confirmed = not frozen, allow, confirmed
        self._warm_up: WarmUp | None = None
        self._round, self._metrics, self._indicators = Round(), metrics, indicators
        self._home_net = (start.model.settings if isinstance(start, Checkpoint) else start).home_net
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
        position = Position(self._tracker.dump(), self._round)
        return replace(self._learner.checkpoint, position=position)

    def prepare(self, records: Records) -> Prepared:
        """Another thread may call this for the next batch, while `process` works on the last."""
        batch = as_batch(records)
        identified = unlabelled(batch, self._home_net)
        return Prepared(batch, identified, Description.of(identified))

    def process(self, records: Records | Prepared) -> Iterator[Scored]:
        """Yield the records in order, apart from those that warm-up takes."""
        batch = records if isinstance(records, Prepared) else self.prepare(records)
        first, end = 0, len(batch.records)
        if self._warm_up is not None:
            first, checkpoint = self._warm_up.take(batch.records)
            self.counts["warming"] += first - count_lookups(batch.records[:first])
            if checkpoint:
                self._start(checkpoint)
        while first < end:
            model = self._learner.model
            due = self._due(model, batch.records[first:]) if self._learning else None
            count = due or end - first
            scored = self._score(model, batch if count == end else batch[first : first + count])
            first += count
            if due:
                self._learner.learn(self._round.transitions, self._round.samples)
                self._round = Round()
            yield scored

    def _due(self, model: Model, records: pl.DataFrame) -> int | None:
        """After how many of these records the next version is due, if it is."""
        due = max(model.settings.refresh - self._round.records, 1)
        if model.record_kind.has_hosts:
            starts = records["ts"][:due].to_numpy()
            if self._round.began is None:
                self._round = replace(self._round, began=float(starts[0]))
            counts = self._round.records + np.arange(1, len(starts) + 1)
            late = np.abs(starts - self._round.began) >= ROUND_SECONDS
            due = int(np.append(np.flatnonzero(late & (counts >= ROUND_RECORDS)) + 1, due)[0])
        return due if due <= len(records) else None

    def _start(self, checkpoint: Checkpoint) -> None:
        self._warm_up = None
        self._learner, self._tracker = Learner(checkpoint), Tracker(checkpoint.model)
        if position := checkpoint.position:
            self._tracker.apply(position.entities)
            self._round = position.round

    def _score(self, model: Model, batch: Prepared) -> Scored:
        updated = update(
            model,
            self._tracker,
            with_states(model, batch.identified),
            learning=self._learning,
            allow=self._allow,
            confirmed=self._confirmed,
            indicators=self._indicators,
            description=batch.description,
        )
        if updated.samples is not None:
            self._round = Round(
                self._round.records + len(batch.records),
                self._round.began,
                self._round.transitions + updated.transitions,
                (*self._round.samples, updated.samples)
                if len(updated.samples)
                else self._round.samples,
            )
        first = self.counts["warming"] + self.counts["scored"]
        scored = score(model, updated.trajectories, metrics=self._metrics)
        self.counts.update(
            scored=len(scored),
            flagged=int(scored["flagged"].sum()),
            learned=int(updated.transitions.total),
            withheld=updated.withheld,
            **updated.counts,
        )
        numbered = extended(scored, row=np.arange(first, first + len(scored)))
        return Scored(model, numbered, updated.findings)
