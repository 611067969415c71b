"""How a block of an earlier format becomes today's. A released step never changes.

A new column with a default needs no step: see pipeline.bus.agents.block_types.
"""

from typing import Any

import polars as pl

Fields = dict[str, Any]  # of a block's header


def _name_the_type(topic: str, fields: Fields, frame: pl.DataFrame) -> pl.DataFrame:
    """In format 1, only a column told the two types of a topic apart."""
    second_types = {"samples": "warm_up", "trajectories": "suspects"}
    fields["type"] = second_types.get(topic, topic) if "message_time" in frame else topic
    return frame


STEPS = (_name_the_type,)  # the first leads from format 1 to format 2
