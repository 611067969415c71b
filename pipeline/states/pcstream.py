"""pcStream (Mirsky, Shapira, Rokach and Elovici, PAKDD 2015): learning contexts from a stream."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.states.contexts import VARIANCE_FLOOR, Contexts, Shape, fit_shape
from pipeline.states.encoding import Vectors

DRIFT_BUFFER = 1024  # drifters that wait for similar ones, at most
REACH = 1.5  # times phi: how far from a drifter those similar to it lie
REFIT_SHARE = 0.5  # A context is fitted again once this share of its memory is new.

Sources = NDArray[np.uint64]  # who sent each record


@dataclass(frozen=True)
class Parameters:
    phi: float = 4.0  # a record farther than this from every context drifts
    t_min: int = 10  # drifters that found a context
    rho: float = 0.98  # share of the variance that a context's components hold
    memory: int = 200  # the paper's m: observations kept per context
    max_contexts: int = 128
    drift: Literal["similar", "adjacent"] = "similar"


@dataclass
class Context:
    memory: Vectors  # oldest first
    shape: Shape
    last_seen: int  # the number of its newest observation in the stream
    unfitted: int = 0  # observations since the last fit


@dataclass
class PcStream:
    """Contexts with their memories, and the drift buffer.

    The published rule, "adjacent", founds a context when `t_min` records in a row drift. On the
    interleaved traffic of a network they rarely do, and then have nothing in common. Under
    "similar", drifters wait until `t_min` of them lie close together.
    """

    parameters: Parameters
    drifters: Vectors
    drifter_sources: Sources
    members: dict[int, Context] = field(default_factory=dict)
    merged: dict[int, int] = field(default_factory=dict)  # a retired state -> the state it joined
    next_id: int = 0
    seen: int = 0

    @classmethod
    def empty(cls, parameters: Parameters, width: int) -> Self:
        return cls(parameters, np.empty((0, width), np.float32), np.empty(0, np.uint64))

    @property
    def contexts(self) -> Contexts:
        ids = sorted(self.members)
        return Contexts.of(ids, [self.members[state].shape for state in ids])

    def learn(self, vectors: Vectors, sources: Sources, quorum: int = 1) -> None:
        """Take in a mini-batch. Contexts are fitted again after it, not after each record.

        A context is founded only by drifters from at least `quorum` different sources.
        """
        self.seen += len(vectors)
        if self.parameters.drift == "adjacent":
            while len(vectors):
                taken = self._drift_adjacent(vectors, sources, quorum)
                vectors, sources = vectors[taken:], sources[taken:]
        else:
            states = self._states(vectors)
            self._join(vectors, states)
            self._drift_similar(vectors[states < 0], sources[states < 0], quorum)
        while len(self.members) > self.parameters.max_contexts:
            self._merge_oldest()

    def finish(self) -> None:
        """Fit what is queued. Too few records for any context make one all the same."""
        if not self.members:
            self._found(self.drifters)
            self._keep_drifters(slice(0))
        for context in self.members.values():
            if context.unfitted:
                self._refit(context)

    def _states(self, vectors: Vectors) -> NDArray[np.int64]:
        """The state that each record fits, or -1 if it drifts."""
        if not self.members:
            return np.full(len(vectors), -1)
        contexts = self.contexts
        rows, distances = contexts.nearest(vectors)
        return np.where(distances <= self.parameters.phi, contexts.ids[rows], -1)

    def _join(self, vectors: Vectors, states: NDArray[np.int64]) -> None:
        for state in np.unique(states[states >= 0]).tolist():
            context, joining = self.members[state], vectors[states == state]
            context.memory = np.concatenate([context.memory, joining])[-self.parameters.memory :]
            context.last_seen = self.seen
            context.unfitted += len(joining)
            if context.unfitted >= REFIT_SHARE * len(context.memory):
                self._refit(context)

    def _refit(self, context: Context) -> None:
        context.shape, context.unfitted = fit_shape(context.memory, self.parameters.rho), 0

    def _found(self, observations: Vectors) -> Shape:
        memory = observations[-self.parameters.memory :]
        shape = fit_shape(memory, self.parameters.rho)
        self.members[self.next_id] = Context(memory, shape, self.seen)
        self.next_id += 1
        return shape

    def _add_drifters(self, vectors: Vectors, sources: Sources) -> None:
        self.drifters = np.concatenate([self.drifters, vectors])
        self.drifter_sources = np.concatenate([self.drifter_sources, sources])

    def _keep_drifters(self, which: slice | NDArray[np.bool_]) -> None:
        self.drifters, self.drifter_sources = self.drifters[which], self.drifter_sources[which]

    def _drift_adjacent(self, vectors: Vectors, sources: Sources, quorum: int) -> int:
        """Take records until `t_min` in a row have drifted, and return how many that was.

        A record that fits empties the buffer into its context.
        """
        waiting, t_min = len(self.drifters), self.parameters.t_min
        states = np.concatenate([np.full(waiting, -1), self._states(vectors)])
        self._add_drifters(vectors, sources)
        start = 0
        for fit in np.flatnonzero(states >= 0).tolist():
            if fit - start >= t_min:
                break
            states[start:fit] = states[fit]
            start = fit + 1
        self._join(self.drifters[:start], states[:start])
        run = slice(start, start + t_min)
        self._keep_drifters(run)
        if len(self.drifters) == t_min:
            if len(np.unique(self.drifter_sources)) >= quorum:
                self._found(self.drifters)
            self._keep_drifters(slice(0))
        return run.stop - waiting

    def _drift_similar(self, vectors: Vectors, sources: Sources, quorum: int) -> None:
        """Found contexts around the newcomers with the most drifters near them."""
        self._add_drifters(vectors, sources)
        self._keep_drifters(slice(-max(DRIFT_BUFFER, len(vectors)), None))
        if len(np.unique(self.drifter_sources)) < quorum:
            return
        waiting = np.ones(len(self.drifters), bool)
        near = self._near(vectors)  # (newcomers, drifters)
        crowds = near.sum(axis=1)
        for newcomer in np.argsort(-crowds, kind="stable").tolist():
            if crowds[newcomer] < self.parameters.t_min:
                break
            crowd = near[newcomer] & waiting
            if (
                waiting[newcomer - len(vectors)]
                and crowd.sum() >= self.parameters.t_min
                and len(np.unique(self.drifter_sources[crowd])) >= quorum
            ):
                founded = Contexts.of([0], [self._found(self.drifters[crowd])])
                waiting &= ~crowd & (founded.nearest(self.drifters)[1] > self.parameters.phi)
        self._keep_drifters(waiting)

    def _near(self, vectors: Vectors) -> NDArray[np.bool_]:
        """Which drifters lie within reach of each vector, were it a context with no variance."""
        squares = (
            np.square(vectors).sum(axis=1)[:, None]
            + np.square(self.drifters).sum(axis=1)
            - 2 * vectors @ self.drifters.T
        )
        near: NDArray[np.bool_] = squares <= VARIANCE_FLOOR * (REACH * self.parameters.phi) ** 2
        return near

    def _merge_oldest(self) -> None:
        """The context with the oldest observations joins its nearest neighbour."""
        oldest = min(self.members, key=lambda state: self.members[state].last_seen)
        retired = self.members.pop(oldest)
        contexts = self.contexts
        heir = int(contexts.ids[contexts.nearest(retired.shape.mean[None])[0][0]])
        context = self.members[heir]
        # Interleaved so that the newest observations of both survive.
        ages = np.concatenate([np.arange(-len(c.memory), 0) for c in (retired, context)])
        memory = np.concatenate([retired.memory, context.memory])[np.argsort(ages, kind="stable")]
        context.memory = memory[-self.parameters.memory :]
        self._refit(context)
        self.merged = {old: heir if new == oldest else new for old, new in self.merged.items()}
        self.merged[oldest] = heir
