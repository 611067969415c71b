"""Incidents found and false alerts a day: `bench_incidents [--ablation] [NETWORK...]`.

Each network of RAREPATH_DATA is trained on its early part, with the default settings. Its later
part runs once as it is, where every alert is false, and then with quiet attacks added. An attack is
found if an alert of its time names its host and one of its peers, and named if that alert is of
the right kind. With --ablation the same attacks run again without each signal in turn.
"""

import argparse
import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.signals.hop import PATH_SEARCH
from pipeline.signals.registry import JUDGES
from tests.benchmarks.incidents.attacks import Scene, attacks
from tests.benchmarks.incidents.network import END, networks

SEED = 2027
DRAWS = 6  # of each attack on each network
ROOMY = 40  # workstations, from which all attacks share a run
NOTHING = "nothing"


def alerts_of(checkpoint, records):
    """The last revision of each alert that no other has absorbed."""
    alerter = Alerter(AlertSettings())
    revisions = [
        a for part in Detector(checkpoint).process(records) for a in alerter.follow(part, 0)
    ]
    last = {alert["rarepath"]["alert_id"]: alert for alert in revisions + alerter.flush(0)}
    return [alert for alert in last.values() if "merged_into" not in alert["rarepath"]]


def about(attack, alerts):
    began, ended = attack.select(pl.col("ts").min(), END.max().alias("end")).row(0)
    pairs = [set(pair) for pair in attack.select("src_ip", "dst_ip").unique().rows()]
    for alert in alerts:
        start, end = (
            datetime.fromisoformat(alert["event"][n]).timestamp() for n in ("start", "end")
        )
        named = set(alert["related"]["ip"])
        if start - 1 <= ended and began <= end + 1 and any(pair <= named for pair in pairs):
            yield alert


def runs(network, catalogue):
    """Each run's attacks, by name."""
    names = [name for name, attack in catalogue.items() if attack.place in network.places]
    groups = [names] if len(network.workstations) >= ROOMY else [[name] for name in names]
    rng = np.random.default_rng([SEED, *network.name.encode()])
    for group in groups * DRAWS:
        scene = Scene(network, rng)
        drawn = {name: catalogue[name].draw(scene) for name in group}
        if drawn := {name: rows for name, rows in drawn.items() if rows is not None}:
            yield drawn


def without(checkpoint, signal):
    settings = checkpoint.model.settings.model_copy(update={"ignore": (signal,)})
    return replace(checkpoint, model=replace(checkpoint.model, settings=settings))


def outcomes(network, catalogue, checkpoint):
    for drawn in runs(network, catalogue):
        alerts = alerts_of(checkpoint, network.with_added(drawn.values()))
        for name, rows in drawn.items():
            theirs, hosts = list(about(rows, alerts)), {*rows["src_ip"], *rows["dst_ip"]}
            yield {
                "attack": name,
                "found": bool(theirs),
                "named": any(alert["rule"]["name"] == catalogue[name].kind for alert in theirs),
                "whole": any(hosts <= set(alert["related"]["ip"]) for alert in theirs),
            }


def show(table):
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=-1, float_precision=1,
        fmt_str_lengths=500, tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True,
    ):  # fmt: skip
        print(table, end="\n\n")


def ablation(tried, false):
    """What is no longer found, or no longer named, without each signal."""
    sums = tried.group_by("ignored", "attack", maintain_order=True).agg(pl.sum("found", "named"))
    lost = sums.join(sums.filter(ignored=NOTHING), "attack", maintain_order="left").with_columns(
        lost=pl.col("named_right").cast(pl.Int64) - pl.col("named")
    )
    told = pl.format("{} ({})", "attack", "lost").filter(pl.col("lost") > 0).str.join(", ")
    chains = tried.filter(pl.col("attack").str.starts_with("chain"))
    return (
        lost.group_by("ignored", maintain_order=True)
        .agg(pl.sum("found", "named"), no_longer_named=told)
        .join(chains.group_by("ignored").agg(whole_chains=pl.sum("whole")), "ignored", how="left")
        .join(false.group_by("ignored").agg(pl.sum("false_alerts")), "ignored")
        .sort("found", "named", "ignored")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--ablation", action="store_true")
    given, data = parser.parse_args(), Path(os.environ["RAREPATH_DATA"])
    catalogue, tried, false = attacks(data), [], []
    for network in networks(data, given.networks):
        trained = train(network.baseline, DetectorSettings(home_net=network.home))
        for ignored in (NOTHING, *(*JUDGES, PATH_SEARCH) * given.ablation):
            checkpoint = trained if ignored == NOTHING else without(trained, ignored)
            case = {"network": network.name, "ignored": ignored}
            count = len(alerts_of(checkpoint, network.later))
            false.append(case | {"days": network.days, "false_alerts": count})
            tried += (case | outcome for outcome in outcomes(network, catalogue, checkpoint))
    tried, false = pl.DataFrame(tried), pl.DataFrame(false)

    default, sums = (
        tried.filter(ignored=NOTHING),
        (pl.len().alias("tried"), pl.sum("found", "named")),
    )
    quiet = false.filter(ignored=NOTHING).drop("ignored")
    quiet = quiet.with_columns(a_day=pl.col("false_alerts") / pl.col("days"))
    show(quiet.join(default.group_by("network").agg(*sums), "network", maintain_order="left"))
    show(default.group_by("attack", maintain_order=True).agg(*sums))
    show(default.select(*sums))
    if given.ablation:
        show(ablation(tried, false))


if __name__ == "__main__":
    main()
