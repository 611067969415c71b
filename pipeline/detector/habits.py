"""A checkpoint's habits and relations, as a user looks them up and takes them back."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Model
from pipeline.detector.policy.contacts import contacts_of
from pipeline.detector.policy.port_habits import PORT_HABITS, excused_ports
from pipeline.detector.tracking.tracker import Tracker
from pipeline.relations import Relations


def latest_relations(checkpoint: Checkpoint) -> Relations:
    """With the contacts that are still waiting to enter the model, which takes hours."""
    samples = checkpoint.position.round.samples if checkpoint.position else ()
    contacted = (part.filter("contact") for part in samples)
    waiting = [checkpoint.notes.contacts, *(contacts_of(part) for part in contacted if len(part))]
    model = checkpoint.model
    if not (contacts := [part for part in waiting if part is not None]):
        return model.relations
    together = pl.concat(contacts, how="diagonal_relaxed")
    return model.relations.merged(together, baseline=not model.knows_relations)


def port_habits(model: Model, host: str, stored: Iterable[bytes]) -> list[tuple[bool, str]]:
    """From a tracker's dump and changes: whether each is inbound, and its port."""
    if host in model.relations.port_habits_undone:
        return []
    tracker = Tracker(model)
    for packed in stored:
        tracker.apply(packed)
    return excused_ports(tracker.rows(PORT_HABITS.table), host)


def without_habits(checkpoint: Checkpoint, host: str, peer: str | None) -> Checkpoint:
    relations = checkpoint.model.relations.without_habits(host, peer)
    return replace(checkpoint, model=replace(checkpoint.model, relations=relations))
