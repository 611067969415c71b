"""The memory of relations: one bounded, fading table, which is part of each model version."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from pipeline.arrays import Floats
from pipeline.durations import DAY, WEEK
from pipeline.identity.zones import Zones
from pipeline.keys import Keys
from pipeline.relations import naming
from pipeline.relations.index import Index
from pipeline.relations.keyed import KeyedRows
from pipeline.relations.merging import Merge, with_raised_levels
from pipeline.relations.schema import no_relations

FORGOTTEN = 45 * DAY  # seconds without use; a monthly job is still remembered
PAUSE = WEEK  # seconds without any traffic, after which disuse is counted afresh
UNSETTLED_TRANSFER = 500e6  # bytes a day, which count as usual until the real levels are known


@dataclass(frozen=True)
class Relations:
    """What each relation has done. Roles and prevalence are derived from it, in `index`."""

    table: pl.DataFrame = field(default_factory=no_relations)
    # A model that has no relations yet gathers them until it has this age. Meanwhile nothing
    # counts as new, and whatever is not flagged counts as having been in the training logs.
    baseline_until: float = 0.0
    named_since: float | None = None  # the time of the first contact with a named server
    clock: float | None = None  # the median time of the latest contacts
    resumed: float = 0.0  # when traffic went on after its last PAUSE
    # Seconds of traffic for which the levels from training may still rise. A memory that an earlier
    # release stored lacks some of them, so it measures those after the upgrade.
    unsettled: float = 0.0
    hindsight: bool = False  # it is a hunt's memory of the very records that are being ranked

    @cached_property
    def index(self) -> Index:
        index = Index(self._keyed, math.inf if self.hindsight else self.clock or 0.0)
        if self.unsettled:
            index.usual["transferred"] = UNSETTLED_TRANSFER, UNSETTLED_TRANSFER
        return index

    def free_index(self) -> None:
        """Give up the memory of the index. It is built again if it is needed."""
        vars(self).pop("index", None)

    @cached_property
    def _keyed(self) -> KeyedRows:
        return KeyedRows.of(self.table)

    def zone_pairs(self, zones: Zones) -> list[str]:
        """The zones of established relations inside, each pair as two lines."""
        if zones not in self._zone_pairs:
            rows = self.table.filter("answered", pl.col("flagged").is_null(), direction="internal")
            pairs = zones.names_of(rows["client"]) + "\n" + zones.names_of(rows["server"])
            self._zone_pairs[zones] = pairs.drop_nulls().unique().to_list()
        return self._zone_pairs[zones]

    @cached_property
    def _zone_pairs(self) -> dict[Zones, list[str]]:
        return {}

    def ready(self, age: float) -> bool:
        return age >= self.baseline_until

    def merged(self, contacts: pl.DataFrame, *, baseline: bool) -> Self:
        """Take in contacts, in any order. With `baseline`, they count as from the training logs."""
        if contacts.is_empty():
            return self
        clock = float(np.median(contacts["last"].to_numpy()))
        paused = self.clock is not None and abs(clock - self.clock) > PAUSE
        resumed, since, keyed = clock if paused else self.resumed, self.named_since, self._keyed
        used_since = clock - FORGOTTEN if resumed < clock - FORGOTTEN else -math.inf
        if unsettled := self.unsettled:
            keyed = with_raised_levels(keyed, contacts)
            passed = 0.0 if paused or self.clock is None else max(clock - self.clock, 0)
            unsettled = max(unsettled - passed, 0)
        copies = naming.under_addresses(contacts)
        if since is None and len(copies):
            since = float(copies["first"].to_numpy().min())
            keyed = replace(keyed, rows=keyed.rows.with_columns(before_names=True))
        merge = Merge(keyed, used_since)
        if since is not None and len(copies):
            known = naming.handed_over(keyed.rows, contacts, since)
            merge.add(contacts.filter(known), baseline=True)
            contacts = contacts.filter(~known)
        merge.add(contacts, baseline=baseline)
        merge.add(copies, baseline=baseline, named=True)
        keyed = merge.result()
        memory = replace(self, table=keyed.rows, named_since=since, clock=clock, resumed=resumed)
        memory = replace(memory, unsettled=unsettled)
        vars(memory)["_keyed"] = keyed  # where `cached_property` looks
        return memory

    def judged_as(self, names: Keys, addresses: Keys, clocks: Floats) -> Keys:
        """For each record, the key of its server's name, or during the handover of its address."""
        servers = self.index.servers
        places = servers.find(addresses)
        if self.named_since is None:
            return np.where(places >= 0, addresses, names)
        in_time = clocks < self.named_since + naming.HANDOVER
        return np.where(servers["before_names"][places] & in_time, addresses, names)
