"""The learner, the only writer of the model. It is fed samples, and may lose some."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.detector.learning.fitting import MINI_BATCH, fit_durations
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import contacts_of
from pipeline.detector.policy.threshold import covered
from pipeline.durations import DAY, HOUR
from pipeline.markov import TransitionCounts
from pipeline.relations import Relations
from pipeline.relations.merging import summed
from pipeline.relations.schema import CONTACT
from pipeline.signals.entropy import Durations

# It takes this many entities to found a context, so that one cannot make a thing normal.
QUORUM = 3
FAR = 2  # times phi; a nearer record is in the tail of a known context, and raises no alert
TURNOVER_DAYS = 28  # the least time in which a context's remembered records are all replaced
MAX_EDGES = 200_000
FADED = 0.01  # an edge with a smaller count is dropped
MAX_MERGED = 4096  # retired states that are remembered
# The HSMM is trained again after this many days, once this many records have been sampled.
HSMM_DAYS = 1.0
HSMM_SAMPLES = 20_000
RELATIONS_SECONDS = 3 * HOUR  # of event time between changes to the memory of relations
MAX_CONTACTS = 100_000  # With more contacts waiting, the relations are changed at once.


class Learner:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.model = checkpoint.model
        self._pcstream = copy.deepcopy(checkpoint.pcstream)
        self._notes = checkpoint.notes

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model, copy.deepcopy(self._pcstream), self._notes)

    def learn(self, transitions: TransitionCounts, samples: Iterable[pl.DataFrame]) -> Model:
        """Make the next version from what `update` has counted and sampled since the last."""
        old = self.model
        model, contacts = self._with_samples(replace(old, version=old.version + 1), samples)
        if contacts is not None:  # last, since merging takes much memory and the samples are gone
            model = replace(model, relations=self._relations(model, contacts))
        fading = 0.5 ** ((model.age - old.age) / DAY / model.settings.half_life_days)
        self.model = replace(model, counts=_current(model, old.counts.scaled(fading) + transitions))
        return self.model

    def _with_samples(
        self, model: Model, samples: Iterable[pl.DataFrame]
    ) -> tuple[Model, pl.DataFrame | None]:
        """The model after learning from the samples, and the contacts among them."""
        if not (parts := [part for part in samples if len(part)]):
            return model, None
        sampled = pl.concat(parts, how="diagonal_relaxed")
        learnable = sampled.filter("learn")
        clocks = sampled["clock"]
        model = replace(model, age=model.age + self._elapsed(clocks.to_numpy()))
        model = self._with_contexts(model, learnable)
        durations = self._durations(model, learnable)
        contacted = sampled.filter("contact")
        contacts = contacts_of(contacted)[CONTACT.names()] if len(contacted) else None
        return replace(model, durations=durations), contacts

    def _elapsed(self, clocks: Floats) -> float:
        """The event time that has passed. Stray timestamps, late or early, do not move it."""
        if not len(clocks):
            return 0.0
        before, now = self._notes.clock, float(np.quantile(clocks, 0.5, method="lower"))
        if before is None or now < before - DAY:
            before = float(np.quantile(clocks, 0.1, method="lower"))
        self._notes = replace(self._notes, clock=max(before, now))
        passed = np.append(clocks[(clocks > before) & (clocks <= now)], before)
        return covered(passed, longest_gap=3 * DAY)  # a weekend may go by without a sample

    def _with_contexts(self, model: Model, learnable: pl.DataFrame) -> Model:
        pcstream, quorum = self._pcstream, 1
        if model.settings.withhold:
            learnable, quorum = self._admitted(model, learnable), QUORUM
        for part in learnable.iter_slices(MINI_BATCH):
            pcstream.learn(model.encoding.encode(part).vectors, part["key"].to_numpy(), quorum)
        contexts = pcstream.contexts
        baseline = model.baseline.remap_states(model.contexts, contexts, pcstream.merged)
        merged = pcstream.merged
        pcstream.merged = dict(list(merged.items())[-MAX_MERGED:])
        return replace(
            model, contexts=contexts, merged=merged, next_state=pcstream.next_id, baseline=baseline
        )

    def _admitted(self, model: Model, learnable: pl.DataFrame) -> pl.DataFrame:
        """The records that are far from every context, and a few of those that fit one.

        Taking them all, a busy network would renew each context in minutes. Contexts would drift
        from the ceilings and counts that were measured for them, and an attacker could lead them.
        """
        settings = model.settings
        rate = settings.memory / (TURNOVER_DAYS * DAY)
        intake = int(model.age * rate) - int(self.model.age * rate)
        fits = pl.col("distance") <= settings.phi
        few = fits & (fits.cum_sum().over("state") <= intake)
        return learnable.filter(few | (pl.col("distance") > FAR * settings.phi))

    def _durations(self, model: Model, learnable: pl.DataFrame) -> Durations:
        notes = self._notes
        steps = _append(notes.steps, learnable.select("key", "number", "state")).tail(HSMM_SAMPLES)
        if len(steps) < HSMM_SAMPLES or model.age - notes.hsmm_age < HSMM_DAYS * DAY:
            self._notes = replace(notes, steps=steps)
            return model.durations
        self._notes = replace(notes, steps=None, hsmm_age=model.age)
        steps = steps.sort("key", maintain_order=True)
        broken = (pl.col("number").diff() != 1) | (pl.col("key") != pl.col("key").shift())
        runs = steps.select(
            run=broken.fill_null(True).cum_sum(), row=model.rows(steps["state"].to_numpy())
        )
        return fit_durations(runs, model.contexts.ids, model.version)

    def _relations(self, model: Model, fresh: pl.DataFrame) -> Relations:
        """Contacts wait for some hours, since every worker must index a changed memory anew."""
        notes = self._notes
        contacts = _append(notes.contacts, fresh)
        gathering = not self.model.knows_relations
        due = model.age - notes.relations_age >= RELATIONS_SECONDS or len(contacts) > MAX_CONTACTS
        if not due and model.knows_relations != gathering:
            self._notes = replace(notes, contacts=_append(notes.contacts, summed(fresh)))
            return model.relations
        self._notes = replace(notes, contacts=None, relations_age=model.age)
        return model.relations.merged(contacts, baseline=gathering)


def _append(before: pl.DataFrame | None, more: pl.DataFrame) -> pl.DataFrame:
    return more if before is None else pl.concat([before, more])


def _current(model: Model, counts: TransitionCounts) -> TransitionCounts:
    """Apply the merge map, and drop the edges that have faded or whose states are gone."""
    source, target = model.rows(counts.source), model.rows(counts.target)
    kept = (source >= 0) & (target >= 0) & (counts.count >= FADED)
    ids = model.contexts.ids
    current = TransitionCounts.of(ids[source[kept]], ids[target[kept]], counts.count[kept])
    return current.strongest(MAX_EDGES)
