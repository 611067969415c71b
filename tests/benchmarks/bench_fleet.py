"""Recorded attacks among recorded traffic: `bench_fleet [--false]`.

It hunts through the fleet's day, and detects in its afternoon after a clean and a dirty morning.
An alert finds an attack if it names its host and one of its peers. Any other alert is false, unless
it is about an infected host whose attacks are not all listed.
"""

import argparse
import os
from pathlib import Path

import polars as pl

from tests.benchmarks import fleet
from tests.benchmarks.tables import show


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--false", action="store_true", help="also print each false alert")
    given, day = parser.parse_args(), fleet.load(Path(os.environ["RAREPATH_DATA"]))
    hunt = fleet.hunted(day)
    runs = {"clean": fleet.detected(day), "dirty": fleet.detected(day, dirty=True)}

    show(pl.DataFrame({"found": hunt.found, "average_precision": hunt.average_precision}), 2)
    figures = ("found", "named", "false", "false_high")
    rows = [{"morning": name} | {f: getattr(run, f) for f in figures} for name, run in runs.items()]
    show(pl.DataFrame(rows), 2)
    show(
        pl.DataFrame(
            {"attack": attack, "false_leads_above": above}
            | {name: ", ".join(run.found_as.get(attack, ["over"])) for name, run in runs.items()}
            for attack, above in hunt.false_above.items()
        )
    )
    show(
        pl.DataFrame(
            {"capture": capture, "false_leads": len(hunt.false_leads.get(capture, ()))}
            | {name: len(run.false_alerts.get(capture, ())) for name, run in runs.items()}
            for capture in dict.fromkeys(day.captures.values())
        )
    )
    for capture, alerts in runs["clean"].false_alerts.items() if given.false else ():
        for alert in alerts:
            print(capture, alert["rarepath"]["severity"], alert["message"])


if __name__ == "__main__":
    main()
