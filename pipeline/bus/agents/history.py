"""What the agents send to the history topic, and how its keeper reads that back.

Records go as they are. A live round is too short for summing to save much, so the keeper sums.
"""

import polars as pl

from pipeline.bus.settings import BusSettings
from pipeline.bus.step import Output
from pipeline.bus.topics import HISTORY
from pipeline.history.tables import RECORDS
from pipeline.records.kinds import kind_of_batch
from pipeline.records.schema import FLOW_DEFAULTS


def send_history(settings: BusSettings, identified: pl.DataFrame, output: Output) -> None:
    if settings.publish_history and kind_of_batch(identified).has_hosts:
        filled = [name for name in RECORDS if identified[name].null_count() < len(identified)]
        output.send(HISTORY, identified[filled])


def as_sent(block: pl.DataFrame) -> pl.DataFrame:
    """Put back the columns that were empty, or that the block's release did not have."""
    return block.select(
        name if name in block else pl.lit(FLOW_DEFAULTS.get(name), dtype).alias(name)
        for name, dtype in RECORDS.items()
    )
