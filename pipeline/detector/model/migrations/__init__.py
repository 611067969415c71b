"""How the models of earlier releases become today's format. A released step never changes.

A new field with a default and a new column of a tracker's table need no step.
"""

from pipeline.detector.model.migrations import format_1, format_2
from pipeline.detector.model.migrations.format_1 import Content

_STEPS = (format_1.step, format_2.step)  # each leads from its format to the next


def migrated(content: Content, format: int) -> Content:
    """Takes a model, a checkpoint or a memory of relations that is decoded, and not validated."""
    for step in _STEPS[format - 1 :]:
        step(content)
    return content
