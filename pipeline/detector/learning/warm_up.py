"""Warm-up: with no model, the first records are trained on instead of scored."""

import numpy as np
import polars as pl

from pipeline.detector.exclusion import excluded
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.kinds import kind_of_batch

# A small network would take weeks to write `warm_up` records, so a full day of them will do.
ENOUGH_HOURS = 25
ENOUGH_RECORDS = 1000


class WarmUp:
    def __init__(self, settings: DetectorSettings) -> None:
        self.settings = settings
        self.records: pl.DataFrame | None = None

    def __len__(self) -> int:
        return 0 if self.records is None else len(self.records)

    def take(self, records: pl.DataFrame) -> tuple[int, Checkpoint | None]:
        """Return how many of the records were taken, and the first model if that was enough."""
        before, places = len(self), np.flatnonzero(~excluded(records, self.settings.exclude))
        wanted = records[places]
        held = wanted if self.records is None else pl.concat([self.records, wanted])
        count = pl.int_range(1, pl.len() + 1)
        enough = count >= self.settings.warm_up
        if kind_of_batch(held).has_hosts:
            hours = (pl.col("ts") // 3600).is_first_distinct().cum_sum()
            enough |= (hours >= ENOUGH_HOURS) & (count >= ENOUGH_RECORDS)
        needed = held.select(count.filter(enough).first()).item()
        if needed is None:
            self.records = held
            return len(records), None
        self.records = held.head(needed)
        return int(places[max(needed - before, 1) - 1]) + 1, train(self.records, self.settings)
