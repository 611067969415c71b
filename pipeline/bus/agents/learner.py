"""The agent on the samples topic: it ends warm-up, and then publishes version after version."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from pipeline.bus.agents import block_types
from pipeline.bus.agents.assign import SENSOR, WARM_UP, send_assigned
from pipeline.bus.agents.history import send_history
from pipeline.bus.agents.pacing import answer_assign
from pipeline.bus.delivery import blocks
from pipeline.bus.redis.catalogue import CATALOGUE, KEPT_VERSIONS, Catalogue, publication
from pipeline.bus.redis.models import Models, adjustable
from pipeline.bus.redis.scoring import version_in_use
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.transitions import take_transitions
from pipeline.bus.redis.undone_habits import UNDONE_HABITS, with_undone
from pipeline.bus.step import ANY_TIME, MESSAGE_TIME, Batch, LargeWork, Output
from pipeline.detector.learning.learner import Learner
from pipeline.detector.learning.warm_up import WarmUp
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.entities import identify
from pipeline.errors import RarepathError
from pipeline.records.schema import count_lookups
from pipeline.relations import Relations

COUNTED = "counted"  # transitions, learned or withheld, when the live version was made
# Every worker must read each version and search anew, so versions are spaced.
MIN_VERSION_SECONDS = 5.0
MAX_VERSION_SECONDS = 60.0  # If there is anything to learn, a version comes at least this often.
MAX_SAMPLES = 100_000  # records that wait for the next version; with more, the oldest are dropped
OFFER_SECONDS = 30.0  # Records that take longer to reach warm-up are given up as lost.

log = logging.getLogger(__name__)


class LearnerState:
    """What the learner works on. Only warm-up's records are stored: samples may be lost.

    A commit that fails takes the state with it, and so any version that was not published.
    """

    def __init__(self, settings: DetectorSettings) -> None:
        self.warm_up = WarmUp(settings)
        self.learner: Learner | None = None
        self.trained_with = settings
        self.published: Relations | None = None  # as Redis has them
        self.samples: list[pl.DataFrame] = []
        self.fed_at = time.monotonic()
        self._stored = 0  # how many of warm-up's records Redis has
        self._cleared = False

    def take(self, records: pl.DataFrame) -> tuple[int, Checkpoint | None]:
        """Give records to warm-up. If no model can be trained on them, warm-up starts again."""
        held = len(self.warm_up)
        try:
            return self.warm_up.take(records.drop("partition", "offset", MESSAGE_TIME, "backlog"))
        except RarepathError as error:
            if len(self.warm_up) <= held:  # it was not training that failed, but a setting
                raise
            log.error("warm-up starts again: %s", error)
            self.clear()
            return len(records), None

    def take_samples(self, since: int) -> Iterator[pl.DataFrame]:
        """Yield the samples of version `since` and later, and free each as it is taken."""
        while self.samples:
            yield self.samples.pop(0).filter(pl.col("version") >= since)

    def clear(self) -> None:
        self._cleared |= len(self.warm_up) > 0
        self.warm_up.records = None

    def dump(self) -> bytes:
        return self._pack(0)

    def changes(self) -> bytes | None:
        stored, self._stored = self._stored, len(self.warm_up)
        cleared, self._cleared = self._cleared, False
        return None if cleared else self._pack(stored)

    def apply(self, data: bytes) -> None:
        if data:
            held = [] if self.warm_up.records is None else [self.warm_up.records]
            stored = blocks.unpack(data)
            self.warm_up.records = pl.concat([*held, block_types.as_read(stored)])
            self._stored = len(self.warm_up)

    def _pack(self, start: int) -> bytes:
        records = self.warm_up.records
        return b"" if records is None or start == len(records) else blocks.pack(records[start:])


class LearnerAgent:
    def __init__(
        self,
        store: Store,
        models: Models,
        settings: DetectorSettings,
        large_work: LargeWork = ANY_TIME,
    ) -> None:
        self._store, self._models, self._settings = store, models, settings
        self._large_work = large_work

    def new_state(self, _partition: int) -> LearnerState:
        return LearnerState(self._settings)

    def step(self, batches: list[Batch], output: Output) -> None:
        batch = batches[0]  # partitions that were added later get no blocks
        if not batch.partition:
            with ExitStack() as until_packed:
                self._step(batch, until_packed, output)

    def _step(self, batch: Batch, until_packed: ExitStack, output: Output) -> None:
        state: LearnerState = batch.state
        listed = self._store.get(CATALOGUE)
        catalogue = Catalogue.parse(listed)
        offered = batch.frames.get("warm_up", [])
        checkpoint = self._warm_up(state, offered, catalogue is None, output)
        awaited = answer_assign(self._store, output)
        if catalogue and not self._store.settings.frozen:
            self._collect(state, batch.frames.get("samples", []))
            checkpoint = self._learn(batch, catalogue, awaited, until_packed, output)
        if catalogue and (requests := self._store.get(UNDONE_HABITS)):
            checkpoint = with_undone(checkpoint or self._unchanged_version(), requests)
            state.learner = None  # it starts again from what is published here
            output.expect(UNDONE_HABITS, requests)
            output.set(UNDONE_HABITS, None)
        if checkpoint:
            output.expect(CATALOGUE, listed)
            relations, state.published = state.published, checkpoint.model.relations
            same = relations is state.published
            writes = publication(catalogue, checkpoint, time.time(), same_relations=same)
            for key, value in writes.items():
                output.set(key, value)
            if not same:
                self._models.offer(writes[CATALOGUE] or b"", checkpoint.model.relations)

    def _unchanged_version(self) -> Checkpoint:
        live = self._models.checkpoint()
        return replace(live, model=replace(live.model, version=live.model.version + 1))

    def _warm_up(
        self, state: LearnerState, offered: list[pl.DataFrame], warming: bool, output: Output
    ) -> Checkpoint | None:
        """Take what warm-up needs, and assign the rest as `assign` would have."""
        held, checkpoint = state.warm_up.flows, None
        model = self._models.live() if offered and not warming else None
        sensor = model.sensor if model else self._store.get(SENSOR).decode()
        self._settle(state, sum(map(len, offered)), output)
        for records in offered:
            if sensor and records["sensor"][0] != sensor:  # a model of another kind was loaded
                flows = len(records) - count_lookups(records)
                output.count(read=-flows, skipped=flows)
                continue
            if model is None:
                taken, checkpoint = state.take(records)
                output.count(warming=taken - count_lookups(records[:taken]))
                if taken:
                    identified = identify(records[:taken], state.warm_up.settings.home_net)
                    send_history(self._store.settings, identified, output)
                records = records[taken:]
                if checkpoint:
                    model = checkpoint.model
                    log.info("warm-up has ended, after %d records", state.warm_up.flows)
            if model and len(records):
                send_assigned(model, records, self._store.layout, output)
        if model or not warming:
            state.clear()
        output.increment(WARM_UP, {"held": state.warm_up.flows - held})
        return checkpoint

    def _settle(self, state: LearnerState, records: int, output: Output) -> None:
        """Let `assign` go on, in the end also if Kafka has lost what it offered."""
        if records or time.monotonic() - state.fed_at > OFFER_SECONDS:
            counts, state.fed_at = self._store.counters(WARM_UP), time.monotonic()
            awaited = max(counts.get("offered", 0) - counts.get("settled", 0), 0)
            output.increment(WARM_UP, {"settled": min(records, awaited) or awaited})

    def _collect(self, state: LearnerState, samples: list[pl.DataFrame]) -> None:
        state.samples += (part for part in samples if part["epoch"][0] == self._store.layout.epoch)
        excess = sum(map(len, state.samples)) - MAX_SAMPLES
        while excess > 0 and len(state.samples) > 1:
            excess -= len(state.samples.pop(0))

    def _learn(
        self,
        batch: Batch,
        catalogue: Catalogue,
        awaited: bool,
        until_packed: ExitStack,
        output: Output,
    ) -> Checkpoint | None:
        state: LearnerState = batch.state
        counters = self._store.counters()
        counted = counters.get("learned", 0) + counters.get("withheld", 0)
        new = counted - int(self._store.get(COUNTED) or 0)
        waited = abs(batch.now - catalogue.published)
        if new <= 0 or (waited < MIN_VERSION_SECONDS and not awaited):
            return None
        if state.learner is None or state.learner.model.version != catalogue.version:
            stored = self._models.checkpoint()
            state.trained_with, state.published = stored.model.settings, stored.model.relations
            state.learner = Learner(stored.adjusted(adjustable(self._settings)))
        if (
            new < state.learner.model.settings.refresh
            and waited < MAX_VERSION_SECONDS
            and not awaited
        ):
            return None
        # Counts wait in Redis for as long as `score` needs versions that would be pushed out.
        if catalogue.version - version_in_use(self._store) >= KEPT_VERSIONS // 2:
            return None
        # What was sampled under a model that has since been replaced goes with it.
        samples = state.take_samples(since=catalogue.loaded)
        until_packed.enter_context(self._large_work)
        if batch.backlog:  # `update` now waits, so the memory of the index can serve the merge.
            state.learner.model.relations.free_index()
        model = state.learner.learn(take_transitions(self._store, output), samples)
        output.set(COUNTED, b"%d" % counted)
        # A flag holds for as long as the workers are given it, and does not enter the model.
        return replace(state.learner.checkpoint, model=replace(model, settings=state.trained_with))
