"""How the open alerts of earlier releases become today's format. A released step never changes."""

from collections.abc import Iterable, Iterator

from pipeline.alerts.migrations import format_1, format_2
from pipeline.alerts.migrations.format_1 import Stored


def migrated(documents: Iterable[Stored]) -> Iterator[Stored]:
    """The documents of one dump, or of one set of changes."""
    routed: dict[int, float] = {}
    for stored in documents:
        if stored["format"] <= 1:
            format_1.step(stored)
        if stored["format"] <= 2:
            format_2.step(stored, routed)
        yield stored
