"""What a live namespace knows of its hosts. Nothing here writes to it."""

from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.undone_habits import UNDONE_HABITS, with_undone
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.errors import RarepathError


def live_checkpoint(store: Store) -> Checkpoint:
    """The live checkpoint, without the habits that users have asked the learner to undo."""
    models, requests = Models(store), store.get(UNDONE_HABITS)
    if models.catalogue() is None:
        raise RarepathError("there is no live model yet: wait for warm-up to end, or give --model")
    return with_undone(models.checkpoint(), requests)
