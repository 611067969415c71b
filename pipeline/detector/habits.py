"""A checkpoint's habits and relations, as a user looks them up and takes them back."""

from dataclasses import replace

import polars as pl

from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.policy.contacts import contacts_of
from pipeline.relations import Relations, habits


def latest_relations(checkpoint: Checkpoint) -> Relations:
    """The model's relations, with the contacts that still wait to enter it, which takes hours."""
    samples = checkpoint.position.round.samples if checkpoint.position else ()
    contacted = (part.filter("contact") for part in samples)
    waiting = [checkpoint.notes.contacts, *(contacts_of(part) for part in contacted if len(part))]
    model = checkpoint.model
    if not (contacts := [part for part in waiting if part is not None]):
        return model.relations
    together = pl.concat(contacts, how="diagonal_relaxed")
    return model.relations.merged(together, baseline=not model.knows_relations)


def without_habits(checkpoint: Checkpoint, host: str, peer: str | None) -> Checkpoint:
    relations = habits.without_habits(checkpoint.model.relations, host, peer)
    return replace(checkpoint, model=replace(checkpoint.model, relations=relations))
