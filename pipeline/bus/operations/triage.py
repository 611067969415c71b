"""What a live namespace knows of its hosts. Nothing here writes to it."""

from pipeline.bus.agents.update import LOADED, unframed
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.undone_habits import UNDONE_HABITS, with_undone
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.policy.port_habits import entity_keys
from pipeline.detector.tracking.entities import SHARDS
from pipeline.errors import RarepathError


def live_checkpoint(store: Store) -> Checkpoint:
    """As it will be once the learner has seen every request to undo a habit."""
    models, requests = Models(store), store.get(UNDONE_HABITS)
    if models.catalogue() is None:
        raise RarepathError("there is no live model yet: wait for warm-up to end, or give --model")
    return with_undone(models.checkpoint(), requests)


def tracked_state(store: Store, host: str) -> list[bytes]:
    """The tracker's dumps and changes, for the partitions that hold this host."""
    catalogue = Models(store).catalogue()
    partitions = entity_keys(host) % SHARDS % store.layout.partitions["states"]
    return [
        entry[LOADED.size :]
        for partition in set(partitions.tolist())
        for _, entry in map(
            unframed, store.redis.lrange(store.key(f"state:states:{partition}"), 0, -1)
        )
        # State from before a load is about to be cleared.
        if entry and catalogue and LOADED.unpack_from(entry)[0] >= catalogue.loaded
    ]
