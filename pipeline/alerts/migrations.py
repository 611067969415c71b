"""How the open alerts of earlier releases become today's format. A released step never changes."""

from collections.abc import Callable
from typing import Any

import polars as pl

from pipeline.keys import text_keys

Stored = dict[str, Any]  # a grouper's dump or changes, decoded and not yet validated


def migrated(stored: Stored) -> Stored:
    for step in _STEPS[stored["format"] - 1 :]:
        step(stored)
    return stored


def _from_format_1(stored: Stored) -> None:
    """Format 1 called the model's details `judge`, kept the highest of one measure alone, and
    knew one host to an alert."""
    stored["memories"] = {"routes": [(int(run["id"], 16), {}) for run in stored["runs"]]}
    for run in stored["runs"]:
        run["model"] = run.pop("judge")
        run["told_clock"] = max(activity["end"] for activity in run["activities"].values())
        earliest = min(run["activities"].values(), key=lambda activity: activity["start"])
        if "src_ip" in (flow := earliest["first"]):
            ends = [flow["src_ip"], flow["dst_ip"]][:: -1 if flow["direction"] == "inbound" else 1]
            keys = text_keys(pl.Series(ends[:1])).tolist()
            run["members"] = {"earliest": [(earliest["start"], *ends)], "keys": keys}
        for activity in run["activities"].values():
            stand_ins = {"uploaded": activity["sent"], "spraying": len(activity["peers"])}
            activity["highest"] = {"pace": activity.pop("pace"), **stand_ins}
            for record, time in (("first", "start"), ("peak", "start"), ("last", "end")):
                activity[record]["clock"] = activity[time]
        run["example"]["clock"] = earliest["start"]


_STEPS: list[Callable[[Stored], None]] = [_from_format_1]  # from format 1 on
