"""From the open alerts of release 0.1.0 to format 2."""

from typing import Any

import polars as pl

from pipeline.keys import text_keys

Stored = dict[str, Any]  # a grouper's dump or changes, decoded and not yet validated


def step(stored: Stored) -> None:
    """Format 1 called the model's details `judge`, kept the highest of one measure alone, and
    knew one host to an alert."""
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
