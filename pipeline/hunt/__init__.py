"""Ranked leads in logs that come with no baseline."""

from pipeline.hunt.search import hunt

__all__ = ["hunt"]
