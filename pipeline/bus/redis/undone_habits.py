"""Requests to undo habits. They wait in Redis for the learner, which alone writes the model."""

import orjson

from pipeline.bus.redis.store import Store
from pipeline.detector.habits import without_habits
from pipeline.detector.model.checkpoint import Checkpoint

UNDONE_HABITS = "undone_habits"  # JSON lines: a host, and a peer or null


def request_undo(store: Store, host: str, peer: str | None) -> None:
    store.redis.append(store.key(UNDONE_HABITS), orjson.dumps([host, peer]) + b"\n")


def with_undone(checkpoint: Checkpoint, requests: bytes) -> Checkpoint:
    for line in requests.splitlines():
        checkpoint = without_habits(checkpoint, *orjson.loads(line))
    return checkpoint
