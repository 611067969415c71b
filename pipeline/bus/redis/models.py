"""The versions of the model in Redis. The learner and `rarepath model` publish them alike.

Both replace the catalogue only if it is still the one that they read, so neither can undo the
other's work, and no version number or state id is given out twice.

The memory of relations is most of a model, and seldom changes. So it is stored once, apart from
the versions, and written and indexed only when it has changed. It names no state, so the latest
serves every version.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pipeline.bus.redis.catalogue import (
    CATALOGUE,
    CHECKPOINT,
    RELATIONS,
    Catalogue,
    publication,
    with_relations,
)
from pipeline.bus.redis.store import Store
from pipeline.detector.model.archive import Content, unpack
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model.version import Model
from pipeline.detector.settings import ADJUSTABLE, DetectorSettings
from pipeline.errors import RarepathError
from pipeline.relations import Relations

CACHED = 2  # versions in a worker's memory


def adjustable(settings: DetectorSettings) -> DetectorSettings:
    """The settings that the user gave and that apply to any model."""
    return DetectorSettings(**settings.model_dump(include=settings.model_fields_set & ADJUSTABLE))


class Models:
    """Reads versions, adjusted to a worker's settings. Any thread may ask.

    Without `relations`, versions come with an empty memory of them.
    """

    def __init__(
        self, store: Store, settings: DetectorSettings | None = None, *, relations: bool = True
    ) -> None:
        self._store, self._reads_relations = store, relations
        self._settings = adjustable(settings or DetectorSettings())
        self._cache: dict[int, Model] = {}
        self._relations: dict[int, Relations] = {}  # the latest, by `Catalogue.relations`
        self._offered: dict[bytes, Relations] = {}  # by the catalogue that publishes them
        self._lock = threading.Lock()

    def catalogue(self) -> Catalogue | None:
        return Catalogue.parse(self._store.get(CATALOGUE))

    def live(self) -> Model | None:
        """The live version, or None while warming up."""
        if (catalogue := self.catalogue()) is None:
            return None
        if (model := self.version(catalogue.version)) is None:
            raise self._missing(f"model:{catalogue.version}")
        return model

    def version(self, version: int) -> Model | None:
        """This version of the model, or None if it is no longer kept."""
        with self._lock:
            model = self._cache.get(version)
            if model is None and (packed := self._store.get(f"model:{version}")):
                model = unpack(Model, packed, f"version {version} of the model in Redis")
                model = model.adjusted(self._settings)
            if model is None:
                return None
            if (relations := self._latest_relations()) and relations is not model.relations:
                model = replace(model, relations=relations)
            self._cache.pop(version, None)
            self._cache = dict([*self._cache.items(), (version, model)][-CACHED:])
            return model

    def offer(self, catalogue: bytes, relations: Relations) -> None:
        """The learner is about to publish these. If it does, its own worker need not read them."""
        self._offered = {catalogue: relations}

    def checkpoint(self) -> Checkpoint:
        """The live one, with the settings that it was trained with."""
        packed, relations = self._store.redis.mget(map(self._store.key, (CHECKPOINT, RELATIONS)))
        checkpoint = self._unpack(Checkpoint, CHECKPOINT, packed)
        if relations:
            return with_relations(checkpoint, self._unpack(Relations, RELATIONS, relations))
        return checkpoint

    def snapshot(self, version: int) -> Checkpoint:
        key = f"snapshot:{version}"
        return self._unpack(Checkpoint, key, self._store.get(key))

    def install(self, choose: Callable[[Checkpoint | None], Checkpoint | None]) -> Model | None:
        """Publish what `choose` makes of the live checkpoint, unless that is None."""

        def attempt(transaction: Any) -> Model | None:
            before = self.catalogue()
            live = self.checkpoint() if before else None
            if (chosen := choose(live)) is None:
                return None
            writes = publication(before, chosen, time.time(), live)
            transaction.multi()
            for key, value in writes.items():
                if value is None:
                    transaction.delete(self._store.key(key))
                else:
                    transaction.set(self._store.key(key), value)
            return chosen.model

        installed: Model | None = self._store.redis.transaction(
            attempt, self._store.key(CATALOGUE), value_from_callable=True
        )
        return installed

    def load(self, checkpoint: Checkpoint) -> Model:
        """Make this the live model, as a new version."""
        model = self.install(lambda live: checkpoint.succeeding(live.model) if live else checkpoint)
        assert model is not None
        return model

    def _latest_relations(self) -> Relations | None:
        listed = self._store.get(CATALOGUE) if self._reads_relations else b""
        if (catalogue := Catalogue.parse(listed)) is None or catalogue.relations is None:
            return None
        if catalogue.relations not in self._relations:
            self._relations, self._cache = {}, {}  # Frees the old relations.
            offered, self._offered = self._offered, {}
            self._relations[catalogue.relations] = offered.get(listed) or self._unpack(
                Relations, RELATIONS, self._store.get(RELATIONS)
            )
        return self._relations[catalogue.relations]

    def _unpack(self, kind: type[Content], key: str, packed: bytes | None) -> Content:
        if not packed:
            raise self._missing(key)
        return unpack(kind, packed, f"{self._store.key(key)} in Redis")

    def _missing(self, key: str) -> RarepathError:
        self._store.check([])  # raises if all of it is gone
        return RarepathError(
            f"Redis has lost {self._store.key(key)}: put its data back, or use a new namespace"
        )
