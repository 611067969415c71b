"""The project's targets for speed and size, beside what the benchmarks have just measured."""

import json
from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).parents[2] / ".benchmarks.jsonl"  # `make bench` begins it anew


class Target(NamedTuple):
    work: str
    unit: str
    needed: float
    aim: float
    higher_is_better: bool = False

    def record(self, measured):
        with RESULTS.open("a") as results:
            print(json.dumps([self.work, measured]), file=results)

    def verdict(self, measured):
        def reaches(bound):
            return measured >= bound if self.higher_is_better else measured < bound

        return "aim met" if reaches(self.aim) else "met" if reaches(self.needed) else "MISSED"


KAFKA_RATE = Target("Kafka, a worker for each role, against stock Faust", "times", 6, 10, True)
DELAY = Target("Delay at half that rate, 99th percentile", "s", 1, 0.25)
EMBEDDED = Target("Embedded on a Zeek log, against River's default", "times", 5, 10, True)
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
    HISTORY_COST,
    HISTORY_SIZE,
    SEARCH,
    INDICATOR_LOAD,
    INDICATOR_COST,
    SMALL_FILES,
    ALLOW_RULES,
    KAFKA_RATE,
    DELAY,
    EMBEDDED,
    WORKER_MEMORY,
    TRAINING_2,
    TRAINING_7,
)


def main():
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    results = dict(map(json.loads, lines))
    print("| Work | Target | Aim | Measured | |\n" + "| --- " * 5 + "|")
    for target in TARGETS:
        cells = [target.work, *(f"{n:,} {target.unit}" for n in (target.needed, target.aim))]
        if (measured := results.get(target.work)) is None:
            cells += ["not run", ""]
        else:
            shown = f"{measured:,.0f}" if measured >= 100 else f"{measured:.2f}"
            cells += [f"{shown} {target.unit}", target.verdict(measured)]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
