"""The project's targets for speed and size, beside what the benchmarks have just measured."""

import json
import os
from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).parents[2] / ".benchmarks.jsonl"  # `make bench` begins it anew
TURNS = int(os.environ.get("TURNS", 3))  # of each side of a comparison; the median counts


class Target(NamedTuple):
    work: str
    unit: str
    needed: float
    aim: float
    higher_is_better: bool = False

    def record(self, measured, baseline=""):
        """`baseline` gives both sides' own figures, in words."""
        with RESULTS.open("a") as results:
            print(json.dumps([self.work, [measured, baseline]]), file=results)

    def verdict(self, measured):
        def reaches(bound):
            return measured >= bound if self.higher_is_better else measured < bound

        return "aim met" if reaches(self.aim) else "met" if reaches(self.needed) else "MISSED"


NAMES = Target("Reading with a DNS answer and an SNI for each record", "µs", 6, 4)
BATCH = Target("The fixed cost of a batch", "ms", 5, 2)
EMBEDDED = Target("`detect` on Zeek logs, against River's default trees", "times", 6, 10, True)
KAFKA_RATE = Target("Kafka, a worker for each role, against stock Faust", "times", 9, 20, True)
KAFKA_QUIX = Target("The same, against Quix Streams that only decodes", "times", 1, 2, True)
ONE_WORKER = Target("One worker with all roles, against stock Faust", "times", 5, 8, True)
DELAY = Target("Delay at half the top rate, 99th percentile", "s", 0.3, 0.1)
HUNT = Target("The time of `hunt` on the fleet's day, against 0.2.0", "times", 1, 0.5)
WORKER_MEMORY = Target("A worker's peak over 10 million records", "MB", 700, 500)
TRAINING_2 = Target("`train` on 2 million records", "MB", 1200, 1200)
TRAINING_7 = Target("`train` on over 7 million records", "MB", 2000, 1200)
SMALL_FILES = Target("CPU for 1,000 small files, against one file", "times", 1.5, 1.1)
ALLOW_RULES = Target("CPU for `detect` with 5,000 allow rules, against none", "times", 1.3, 1.1)
HISTORY_COST = Target("CPU for `detect` with a history, against none", "times", 1.1, 1.1)
HISTORY_SIZE = Target("The history's size, against the raw logs", "times", 0.1, 0.1)
SEARCH = Target("The slowest search of 30 days of 1,000 hosts", "s", 1, 1)
INDICATOR_LOAD = Target("Adding a million indicators", "s", 10, 10)
INDICATOR_COST = Target(
    "CPU for `detect` with a million indicators, against none", "times", 1.1, 1.1
)
TARGETS = (
    SMALL_FILES, ALLOW_RULES, NAMES, BATCH, EMBEDDED, KAFKA_RATE, KAFKA_QUIX, ONE_WORKER, DELAY,
    HUNT, HISTORY_COST, HISTORY_SIZE, SEARCH, INDICATOR_LOAD, INDICATOR_COST, WORKER_MEMORY,
    TRAINING_2, TRAINING_7,
)  # fmt: skip


def main():
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    results = dict(map(json.loads, lines))
    print("| Work | Target | Aim | Measured | Beside | |\n" + "| --- " * 6 + "|")
    for target in TARGETS:
        cells = [target.work, *(f"{n:,} {target.unit}" for n in (target.needed, target.aim))]
        if target.work not in results:
            cells += ["not run", "", ""]
        else:
            measured, baseline = results[target.work]
            shown = f"{measured:,.0f}" if measured >= 100 else f"{measured:.2f}"
            cells += [f"{shown} {target.unit}", baseline, target.verdict(measured)]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
