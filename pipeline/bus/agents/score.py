"""The agent on the trajectories topic: it searches, and gives each record its score."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from pipeline.bus.agents.columns import SOURCE, by_version, named_versions
from pipeline.bus.delivery.migrations import as_findings
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import SCORED, note_version
from pipeline.bus.redis.store import Store
from pipeline.bus.step import Batch, Output, received
from pipeline.detector.model.version import Model
from pipeline.detector.stages.score import MEASURES, score

PUBLISHED = (*SOURCE, "entity", "state", "model_version", "score", "flagged", *MEASURES)


class ScoreAgent:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models

    def step(self, batches: list[Batch], output: Output) -> None:
        for frame in received(batches, "trajectories"):
            self._score(frame, output)
        # Only earlier releases sent these. Their flagged records went to the grouper from here.
        for frame in received(batches, "suspects"):
            for model, scored in self._score(frame, output):
                flagged = (pl.col("score") > model.threshold) & (pl.col("episode") != 0)
                output.send("flagged", as_findings(scored.with_columns(flagged=flagged)))
        for batch in batches:
            latest = max(part["version"].to_numpy().max() for part in chain(*batch.frames.values()))
            note_version(SCORED, [batch.partition], latest, output)

    def _score(self, frame: pl.DataFrame, output: Output) -> list[tuple[Model, pl.DataFrame]]:
        versions, parts = named_versions(frame, self._store.layout.epoch), []
        for model, rows in by_version(frame, versions, self._models, output):
            scored = score(model, rows)
            output.count(scored=len(scored), flagged=int(scored["flagged"].sum()))
            if self._store.settings.publish_scores:
                output.publish("scores", _messages(scored))
            parts.append((model, scored))
        return parts


def _messages(scored: pl.DataFrame) -> Iterator[tuple[bytes, bytes]]:
    lines = scored.select(PUBLISHED).write_ndjson().encode().split(b"\n")[:-1]
    return zip(scored["entity"].cast(pl.Binary), lines, strict=True)
