"""What a model file holds: a model, and what it takes to go on learning from there."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from pipeline.detector.model.version import Model
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts
from pipeline.records.bookmarks import SavedBookmarks
from pipeline.states.pcstream import PcStream


@dataclass(frozen=True)
class Notes:
    """What the learner keeps from one version to the next, apart from pcStream's memories."""

    clock: float | None = None  # event time at the last version
    hsmm_age: float = 0.0  # the model's age when the HSMM was last trained
    steps: pl.DataFrame | None = None  # key, number, state: sequences for the next HSMM
    contacts: pl.DataFrame | None = None  # those that wait to enter the memory of relations
    relations_age: float = 0.0  # the model's age when contacts last entered it


@dataclass(frozen=True)
class Round:
    """What an embedded run has gathered since its last version."""

    records: int = 0
    began: float | None = None  # the time of its first flow
    transitions: TransitionCounts = field(default_factory=TransitionCounts.empty)
    samples: tuple[pl.DataFrame, ...] = ()


@dataclass(frozen=True)
class Position:
    """Where an embedded run stood, so that it can go on as if it had not stopped."""

    entities: bytes  # a Tracker's dump
    round: Round
    alerts: bytes = b""  # a Grouper's dump
    unsent: str = ""  # alerts that an output failed to take, as JSON lines
    sent: bytes = b""  # the last revisions of the latest alerts, as JSON lines
    read: SavedBookmarks = field(default_factory=SavedBookmarks)


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    pcstream: PcStream
    notes: Notes = field(default_factory=Notes)
    position: Position | None = None
    names: bytes = b""  # a dump of the `Names` that read its files

    def adjusted(self, given: DetectorSettings) -> Self:
        return replace(self, model=self.model.adjusted(given))

    def kept(self, settings: DetectorSettings, alerts: bytes) -> Self:
        """An embedded run's checkpoint as it is saved: with its alerts, under these settings."""
        position = self.position and replace(self.position, alerts=alerts)
        return replace(self, model=replace(self.model, settings=settings), position=position)

    def succeeding(self, live: Model) -> Self:
        """The same content as the version after `live`, with state ids that it has never used.

        Windows that hold older ids are then cut short, and counts under them are dropped.
        """
        old, shift = self.model, live.next_state
        for name, ours, theirs in (
            ("sensor", old.sensor, live.sensor),
            ("hops", old.settings.hops, live.settings.hops),
        ):
            if ours != theirs:
                raise RarepathError(
                    f"this model has {name} = {ours}, and the live one {theirs}; "
                    "run it in a namespace of its own"
                )
        shift -= int(min([*old.merged, old.contexts.ids[0]]))
        version = live.version + 1
        merged = {retired + shift: heir + shift for retired, heir in old.merged.items()}
        model = replace(
            old,
            version=version,
            contexts=replace(old.contexts, ids=old.contexts.ids + shift),
            merged=merged,
            next_state=old.next_state + shift,
            counts=TransitionCounts(
                np.add(old.counts.source, shift), np.add(old.counts.target, shift), old.counts.count
            ),
            durations=replace(old.durations, states=old.durations.states + shift, version=version),
        )
        members = {state + shift: context for state, context in self.pcstream.members.items()}
        pcstream = replace(
            self.pcstream, members=members, merged=dict(merged), next_id=model.next_state
        )
        return type(self)(model, pcstream)
