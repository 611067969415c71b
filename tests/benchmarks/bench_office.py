"""False alerts and detection in the simulated office: `bench_office [HOSTS...]`.

Week 1 trains, weeks 2 to 4 are benign, and week 5 holds one attack of each kind and a second
beacon that begins during a flood of six hours.
"""

import sys

import polars as pl

from pipeline.detector.embedded import Detector
from pipeline.records.simulator import ATTACKS, DAY, HOUR, Attack, Office, spread
from tests.office import END, WEEK, later_weeks, scored, trained

SEEDS = {50: (101, 102, 103), 5000: (101,)}  # none was looked at when the weights were chosen


def row(hosts, seed, ignore=()):
    office = Office(hosts, 33, seed)
    attacks = spread(office, 4 * WEEK, 4 * WEEK + 4 * DAY)
    free = sorted(set(range(hosts)) - {attack.host for attack in attacks})
    friday = 4 * WEEK + 4 * DAY + 9 * HOUR
    attacks += [Attack("flood", friday, free[0], 6 * HOUR), Attack("beacon", friday, free[1])]
    detector = Detector(trained(hosts, seed, ignore=ignore))
    flagged = pl.concat(
        batch.filter("flagged")
        .select("episode", "label", at=END - office.start)
        .unique(["episode", "label"])
        for batch in scored(detector, later_weeks(office, attacks))
    )
    false = flagged.filter(pl.col("at") < 4 * WEEK).group_by("episode").agg(pl.col("at").min())
    worst = false.select((pl.col("at") // DAY).unique_counts().max()).item() or 0
    missed = set(ATTACKS) - set(flagged.filter(pl.col("at") < friday)["label"])
    hidden = "beacon" in flagged.filter(pl.col("at") >= friday)["label"]
    print(
        f"| {hosts:,} | {seed} | {', '.join(ignore) or 'nothing'} | {len(false) / 21:.1f} "
        f"| {worst} | {', '.join(sorted(missed)) or 'none'} "
        f"| {'flagged' if hidden else 'missed'} |",
        flush=True,
    )


def main():
    print("| Hosts | Seed | Ignored | False alerts a day | Worst day | Missed | Beacon in flood |")
    print("| --- " * 7 + "|")
    for hosts in map(int, sys.argv[1:] or SEEDS):
        for seed in SEEDS.get(hosts, (101,)):
            row(hosts, seed)
        if hosts <= 500:
            row(hosts, 101, ignore=("order", "reach"))


if __name__ == "__main__":
    main()
