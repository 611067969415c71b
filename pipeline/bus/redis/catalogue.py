"""Which versions and snapshots of the model Redis holds, and the writes that publish a new one."""

from dataclasses import dataclass, field, replace
from typing import Self

import orjson

from pipeline.detector.model.archive import pack
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.durations import DAY
from pipeline.relations import Relations
from pipeline.relations.schema import no_relations

CATALOGUE, CHECKPOINT, RELATIONS = "catalogue", "checkpoint", "relations"
KEPT_VERSIONS = 32
DAILY_SNAPSHOTS = 30
REPLACED_SNAPSHOTS = 5  # These are counted apart, so that loads cannot push out a daily snapshot.
RECENT_LOAD, MIN_ROLLBACK = 7 * DAY, DAY / 2


@dataclass(frozen=True)
class Snapshot:
    version: int
    published: float  # seconds since the epoch
    daily: bool  # a day's first version, or else the one that a load replaced


@dataclass(frozen=True)
class Catalogue:
    version: int  # the live one
    published: float
    loaded: int  # the last version that did not come from learning
    kept: list[int] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    relations: int | None = None  # the version that last changed them, if they are stored apart

    @classmethod
    def parse(cls, text: bytes) -> Self | None:
        if not text:
            return None
        fields = orjson.loads(text)
        return cls(**fields | {"snapshots": [Snapshot(**each) for each in fields["snapshots"]]})

    def last_trusted(self) -> Snapshot | None:
        """What a recent load replaced, or else a snapshot from well before the live version.

        The day's first version will not do: just after midnight, it is the live model again.
        """
        earlier = [each for each in self.snapshots if each.version < self.version]
        for each in earlier:
            if each.version == self.loaded - 1 and self.published - each.published < RECENT_LOAD:
                return each
        aged = [each for each in earlier if self.published - each.published >= MIN_ROLLBACK]
        return aged[-1] if aged else next(iter(earlier), None)


def publication(
    before: Catalogue | None,
    checkpoint: Checkpoint,
    now: float,
    replaced: Checkpoint | None = None,
    same_relations: bool = False,
) -> dict[str, bytes | None]:
    """The keys to write, or with None to delete. A load gives the checkpoint that it `replaced`."""
    checkpoint, version = replace(checkpoint, position=None, names=b""), checkpoint.model.version
    before = before or Catalogue(version, now, version)
    bare = with_relations(checkpoint, replace(checkpoint.model.relations, table=no_relations()))
    writes: dict[str, bytes | None] = {CHECKPOINT: pack(bare), f"model:{version}": pack(bare.model)}
    if not same_relations or before.relations is None:
        writes[RELATIONS] = pack(checkpoint.model.relations, quick=True)
    kept = [*before.kept, version]
    writes |= {f"model:{old}": None for old in kept[:-KEPT_VERSIONS]}

    snapshots = [*before.snapshots]
    if replaced and all(each.version != before.version for each in snapshots):
        snapshots.append(Snapshot(before.version, before.published, daily=False))
        writes[f"snapshot:{before.version}"] = pack(replaced)
    if all(not each.daily or each.published // DAY != now // DAY for each in snapshots):
        snapshots.append(Snapshot(version, now, daily=True))
        writes[f"snapshot:{version}"] = pack(checkpoint)
    for daily, most in ((True, DAILY_SNAPSHOTS), (False, REPLACED_SNAPSHOTS)):
        for old in [each for each in snapshots if each.daily == daily][:-most]:
            snapshots.remove(old)
            writes[f"snapshot:{old.version}"] = None

    loaded = version if replaced else before.loaded
    relations = version if RELATIONS in writes else before.relations
    after = Catalogue(version, now, loaded, kept[-KEPT_VERSIONS:], snapshots, relations)
    return writes | {CATALOGUE: orjson.dumps(after)}


def with_relations(checkpoint: Checkpoint, relations: Relations) -> Checkpoint:
    return replace(checkpoint, model=replace(checkpoint.model, relations=relations))
