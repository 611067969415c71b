"""Drills on five networks: `bench_incidents [--ignore SIGNAL] [--seeds N] [NETWORK...]`.

Each network of RAREPATH_DATA is trained on its early part, with the default settings. Its later
part runs once as it is, where every alert is false. Then it is drilled with each seed, and three
recorded attacks are replayed on it. An attack is found if one of its rows is a sample of an alert,
and named if that alert is of a right kind. With --ignore the same attacks run without a signal.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.drill.replay import Replay
from pipeline.drill.search import drill
from pipeline.records.simulator import TECHNIQUES
from tests.benchmarks.incidents.network import networks
from tests.benchmarks.incidents.recorded import RECORDED, replayed
from tests.benchmarks.tables import show


def outcomes(data, replay, seed):
    for result in drill(replay, seed=seed):
        if result.loud:
            yield {
                "attack": result.technique,
                "found": result.found,
                "named": result.named,
                "smallest": result.smallest and result.smallest.size,
                "unit": TECHNIQUES[result.technique].unit.value,
            }
    for name, (_, kind) in RECORDED.items():
        if attack := replayed(data, name, replay, np.random.default_rng(seed)):
            (outcome,) = replay.run([attack])
            yield {"attack": name, "found": bool(outcome.alerts), "named": kind in outcome.kinds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--ignore", action="append", default=[], metavar="SIGNAL")
    parser.add_argument("--seeds", type=int, default=3)
    given, data = parser.parse_args(), Path(os.environ["RAREPATH_DATA"])
    tried, false = [], []
    for network in networks(data, given.networks):
        settings = DetectorSettings(home_net=network.home, ignore=given.ignore)
        replay, case = (
            Replay(network.later, train(network.baseline, settings)),
            {"network": network.name},
        )
        false.append(case | {"days": replay.days, "false_alerts": len(replay.alerts)})
        for seed in range(given.seeds):
            tried += (case | outcome for outcome in outcomes(data, replay, seed))
    tried = pl.DataFrame(tried, infer_schema_length=None)

    sums = pl.len().alias("tried"), pl.sum("found", "named")
    quiet = pl.DataFrame(false).with_columns(a_day=pl.col("false_alerts") / pl.col("days"))
    show(quiet.join(tried.group_by("network").agg(*sums), "network", maintain_order="left"))
    smallest = pl.median("smallest").cast(pl.Int64), pl.first("unit")
    show(tried.group_by("attack", maintain_order=True).agg(*sums, *smallest))
    show(tried.select(*sums))


if __name__ == "__main__":
    main()
