"""How the open alerts of earlier releases become today's format. A released step never changes."""

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]  # a grouper's dump or changes, decoded and not yet validated


def migrated(stored: Stored) -> Stored:
    for step in _STEPS[stored["format"] - 1 :]:
        step(stored)
    return stored


def _quoted_measures(stored: Stored) -> None:
    """Format 1 called the model's details `judge`, and kept the highest of one measure alone."""
    for run in stored["runs"]:
        run["model"] = run.pop("judge")
        for activity in run["activities"].values():
            activity["highest"] = {"pace": activity.pop("pace")}


_STEPS: list[Callable[[Stored], None]] = [_quoted_measures]  # from format 1 on
