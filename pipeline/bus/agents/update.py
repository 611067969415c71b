"""The agent on the states topic: it follows each entity, and counts its transitions."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.agents import block_types
from pipeline.bus.agents.columns import by_version, named_versions, stamped
from pipeline.bus.agents.entities import Entities
from pipeline.bus.agents.history import send_history
from pipeline.bus.agents.naming import assigned_anew, joined
from pipeline.bus.agents.pacing import note_updated
from pipeline.bus.delivery.frames import reordered
from pipeline.bus.delivery.merging import entity_order
from pipeline.bus.redis.allow_store import HITS, RedisAllowStore
from pipeline.bus.redis.indicator_store import RedisIndicatorStore
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import GROUPER, SENT, note_version
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.transitions import count_transitions
from pipeline.bus.step import Batch, Output, received
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import locate
from pipeline.detector.stages.update import update
from pipeline.detector.tracking.entities import SHARDS, identify
from pipeline.detector.tracking.tracker import Tracker
from pipeline.errors import RarepathError
from pipeline.history.indicators.lists import FollowedIndicators
from pipeline.markov import PADDING
from pipeline.ranking.findings import findings_of

# A start state that has more than this part of a partition's even share is spread over partitions.
HOT = 0.25

log = logging.getLogger(__name__)


class UpdateAgent:
    def __init__(self, store: Store, models: Models, scorers: Callable[[], int]) -> None:
        self._store, self._models, self._scorers = store, models, scorers
        self._allow_store = RedisAllowStore(store)
        self._tracker: Tracker | None = None
        self._shards: Sequence[int] = range(SHARDS)
        self._rounds = count()

    @cached_property
    def _indicators(self) -> FollowedIndicators:
        """Loaded at the first round, since workers of the other roles make this agent too."""
        return FollowedIndicators(RedisIndicatorStore(self._store), log.warning)

    def is_tracking(self) -> bool:
        return self._tracker is not None

    def tracker(self) -> Tracker:
        """The tracker. All partitions share it, so that a round is one call of the stage."""
        if self._tracker is None:
            if (model := self._models.live()) is None:
                raise RarepathError("Redis holds entities, but no model: use a new namespace")
            self._tracker = Tracker(model, self._shards)
        return self._tracker

    def own(self, partitions: frozenset[int]) -> None:
        """With more workers each has fewer shards, and gives them all of its memory."""
        self._shards = [shard for partition in partitions for shard in self._shards_of(partition)]
        if self._tracker:
            self._tracker.own(self._shards)

    def _shards_of(self, partition: int) -> range:
        used = self._store.layout.partitions["states"]
        return range(partition, SHARDS, used) if partition < used else range(0)

    def new_state(self, partition: int) -> Entities:
        shards = self._shards_of(partition)
        if self._tracker and shards:
            self._tracker.clear(shards)
        return Entities(self, shards)

    def step(self, batches: list[Batch], output: Output) -> None:
        sighted = ("sighting" in rows for b in batches for rows in b.frames.get("states", ()))
        if all(batch.state.names.is_empty() for batch in batches) and not any(sighted):
            for assigned in received(batches, "states"):
                self._update(assigned, batches, output)
            return
        model = self._models.live()
        parts = [(b.state.names, rows) for b in batches for rows in b.frames.get("states", ())]
        for names, _ in parts:
            names.home_net = model.settings.home_net if model else ()
        if not parts or (flows := joined(parts, entity_order)).is_empty():
            return
        if model:
            named = without(flows, "label", *block_types.ONLY_FOR_ASSIGN)
            self._update(assigned_anew(model, named, self._store.layout.epoch), batches, output)
        else:  # lookups during warm-up
            send_history(self._store.settings, identify(flows, ()), output)

    def _update(self, assigned: pl.DataFrame, batches: list[Batch], output: Output) -> None:
        send_history(self._store.settings, assigned, output)
        note_updated(batches[0].partition, assigned, output)
        epoch, catalogue = self._store.layout.epoch, self._models.catalogue()
        assigned = reordered(assigned, entity_order(assigned))
        versions = named_versions(assigned, epoch)
        if np.ptp(versions):
            # On an unkeyed topic two workers may have assigned one entity. Its order comes first.
            named = pl.DataFrame({"key": assigned["key"], "version": versions})
            versions = named.select(pl.col("version").cum_max().over("key")).to_series().to_numpy()
        hits: Counter[str] = Counter()
        listed = self._allow_store.load()
        allow = listed.counting(hits)
        learning = not self._store.settings.frozen
        for model, rows in by_version(assigned, versions, self._models, output):
            # A flow that turns out to pass a proxy changes its direction, which is a feature.
            proxied = "proxied" in rows and rows["proxied"].any()
            if proxied or np.any(named_versions(rows, epoch) != model.version):
                rows = stamped(_located_anew(model, rows), epoch, model)
            if catalogue and model.version >= catalogue.loaded:
                for batch in batches:
                    batch.state.follow(catalogue.loaded)
            updated = update(
                model,
                self.tracker(),
                rows,
                learning=learning,
                allow=allow,
                confirmed=listed.confirmed,
                indicators=self._indicators,
            )
            self._send_findings(model, updated.findings, rows, output)
            if len(updated.trajectories):
                self._send(model, updated.trajectories, output)
            count_transitions(updated.transitions, output)
            learned = int(updated.transitions.total)
            output.count(learned=learned, withheld=updated.withheld, **updated.counts)
            if updated.samples is not None:
                output.send("samples", stamped(updated.samples, epoch, model))
        output.increment(HITS, hits)

    def _send_findings(
        self, model: Model, findings: pl.DataFrame, rows: pl.DataFrame, output: Output
    ) -> None:
        if findings.is_empty():
            return
        if self._store.settings.publish_history:
            output.send("findings", findings_of(findings))
        arrived = findings.hstack(rows[block_types.ARRIVAL][findings["row"]])
        # A round has them partition by partition, and a file would have them in order of time.
        named = block_types.with_named_terms(arrived.sort("clock", maintain_order=True))
        output.send("flagged", stamped(named, self._store.layout.epoch, model))
        note_version(SENT, [GROUPER], model.version, output)

    def _send(self, model: Model, trajectories: pl.DataFrame, output: Output) -> None:
        partitions = self._store.layout.partitions["trajectories"]
        # Each Kafka message has a high fixed cost, so a round uses one partition of each scorer.
        # Kafka deals partitions out in turn. The next round takes the next ones, so that a new
        # scorer can share a backlog.
        scorers = min(self._scorers() or 1, partitions)
        shards = _by_start_state(trajectories, partitions) % partitions % scorers
        shards += scorers * (next(self._rounds) % (partitions // scorers))
        note_version(SENT, np.flatnonzero(np.bincount(shards)).tolist(), model.version, output)
        output.send("trajectories", trajectories[block_types.TRAJECTORY], shards)


def _located_anew(model: Model, rows: pl.DataFrame) -> pl.DataFrame:
    located = locate(model, rows.drop("state", "distance", "isolation", "unfamiliar"))
    return located.select(rows.columns)


def _by_start_state(trajectories: pl.DataFrame, partitions: int) -> Integers:
    windows = trajectories["window"].to_numpy()
    starts = windows[np.arange(len(windows)), np.argmax(windows != PADDING, axis=1)]
    hot = np.bincount(starts - starts.min())[starts - starts.min()] > HOT * len(starts) / partitions
    return np.where(hot, np.arange(len(starts)) * partitions // len(starts), starts)
