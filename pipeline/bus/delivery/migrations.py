"""How a block of an earlier format becomes today's. A released step never changes.

A new column with a default needs no step: see pipeline.bus.agents.block_types.
"""

from typing import Any

import polars as pl

Fields = dict[str, Any]  # of a block's header


def _name_the_type(topic: str, fields: Fields, frame: pl.DataFrame) -> None:
    """In format 1, only a column told the two types of a topic apart."""
    second_types = {"samples": "warm_up", "trajectories": "suspects"}
    fields["type"] = second_types.get(topic, topic) if "message_time" in frame else topic


def _scale_the_scores(frame: pl.DataFrame) -> pl.DataFrame:
    """Format 1 summed the evidence, on a scale 2.5 times today's. See `block_types.SUMMED`."""
    if "peak" in frame:
        return frame.with_columns(pl.col("peak") / 2.5)
    if evidence := [name for name in frame.columns if name.startswith("evidence_")]:
        summed = (
            pl.col("score") if "score" in frame else pl.sum_horizontal(evidence) - pl.col("excuse")
        )
        return frame.with_columns(summed=summed / 2.5).drop(evidence).drop("excuse", strict=False)
    return frame


def _from_format_1(topic: str, fields: Fields, frame: pl.DataFrame) -> pl.DataFrame:
    _name_the_type(topic, fields, frame)
    return _scale_the_scores(frame)


STEPS = (_from_format_1,)  # the first leads from format 1 to format 2
