"""How far `score` and the grouper have come, in versions. The learner waits for the slowest."""

from collections.abc import Iterable

from pipeline.bus.redis.store import Store
from pipeline.bus.step import Output

# Hashes: for each partition of the trajectories, and for the grouper, the version of its last rows.
SENT, SCORED = "sent_versions", "scored_versions"
GROUPER = "grouper"


def note_version(key: str, partitions: Iterable[int | str], version: int, output: Output) -> None:
    output.put(key, {str(partition): str(version) for partition in partitions})


def version_in_use(store: Store) -> int:
    """The oldest that records may still name. A partition with nothing to score has no say."""
    scored = store.counters(SCORED)
    waiting = (p for p, version in store.counters(SENT).items() if scored.get(p, 0) < version)
    return min((scored.get(p, 0) for p in waiting), default=max(scored.values(), default=0))
