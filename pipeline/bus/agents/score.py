"""The agent on the trajectories topic: it searches, and gives each record its score."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from pipeline.bus.agents.columns import SOURCE, by_version, named_versions
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import SCORED, note_version
from pipeline.bus.redis.store import Store
from pipeline.bus.step import Batch, Output, received
from pipeline.detector.stages.score import MEASURES, score

PUBLISHED = (*SOURCE, "entity", "state", "model_version", "score", "flagged", *MEASURES)


class ScoreAgent:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models

    def step(self, batches: list[Batch], output: Output) -> None:
        for frame in received(batches, "trajectories"):
            self._score(frame, output)
        for batch in batches:
            latest = max(part["version"].to_numpy().max() for part in chain(*batch.frames.values()))
            note_version(SCORED, [batch.partition], latest, output)

    def _score(self, trajectories: pl.DataFrame, output: Output) -> None:
        epoch = self._store.layout.epoch
        versions = named_versions(trajectories, epoch)
        for model, rows in by_version(trajectories, versions, self._models, output):
            scored = score(model, rows)
            output.count(scored=len(scored), flagged=int(scored["flagged"].sum()))
            if self._store.settings.publish_scores:
                output.publish("scores", _messages(scored))


def _messages(scored: pl.DataFrame) -> Iterator[tuple[bytes, bytes]]:
    lines = scored.select(PUBLISHED).write_ndjson().encode().split(b"\n")[:-1]
    return zip(scored["entity"].cast(pl.Binary), lines, strict=True)
