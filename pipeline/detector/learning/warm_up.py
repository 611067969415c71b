"""Warm-up: with no model, the first records are trained on instead of scored."""

import numpy as np
import polars as pl

from pipeline.detector.exclusion import excluded
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.kinds import kind_of_batch
from pipeline.records.networks import PRIVATE_NETWORKS, Networks
from pipeline.records.schema import count_lookups

# A small network would take weeks to write `warm_up` records, so a full day of them will do.
ENOUGH_HOURS = 25
ENOUGH_RECORDS = 1000
# A large one writes them in minutes. Unless the user sets a number, it takes about a day.
RECORDS_A_HOST, MAX_RECORDS = 300, 450_000


class WarmUp:
    def __init__(self, settings: DetectorSettings) -> None:
        self.settings = settings
        self.records: pl.DataFrame | None = None

    def __len__(self) -> int:
        return 0 if self.records is None else len(self.records)

    @property
    def flows(self) -> int:
        """How many of its records are no lookups."""
        return 0 if self.records is None else len(self.records) - count_lookups(self.records)

    def take(self, records: pl.DataFrame) -> tuple[int, Checkpoint | None]:
        """Return how many of the records were taken, and the first model if that was enough."""
        before, places = len(self), np.flatnonzero(~excluded(records, self.settings.exclude))
        wanted = records[places]
        held = wanted if self.records is None else pl.concat([self.records, wanted])
        place = pl.int_range(1, pl.len() + 1)
        count = (~pl.col("lookup")).cum_sum() if "lookup" in held else place
        enough = count >= self.settings.warm_up
        if kind_of_batch(held).has_hosts:
            if "warm_up" not in self.settings.model_fields_set:
                enough &= count >= _for_its_size(held, self.settings)
            hours = (pl.col("ts") // 3600).is_first_distinct().cum_sum()
            enough |= (hours >= ENOUGH_HOURS) & (count >= ENOUGH_RECORDS)
        needed = held.select(place.filter(enough).first()).item()
        if needed is None:
            self.records = held
            return len(records), None
        self.records = held.head(needed)
        return int(places[max(needed - before, 1) - 1]) + 1, train(self.records, self.settings)


def _for_its_size(flows: pl.DataFrame, settings: DetectorSettings) -> pl.Expr:
    """The records that are needed, by the inside hosts that have been seen up to each one."""
    home = Networks(settings.home_net or PRIVATE_NETWORKS).contains(flows["src_ip"])
    hosts = (pl.col("src_ip").is_first_distinct() & pl.lit(pl.Series(home))).cum_sum()
    return (RECORDS_A_HOST * hosts).clip(upper_bound=MAX_RECORDS)
