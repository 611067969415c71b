"""`rarepath detect` beside River's half-space trees, on one core and in CPU time."""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import polars as pl
from river.anomaly import HalfSpaceTrees

from pipeline.detector.model_file import load_model
from pipeline.detector.tracking.entities import identify
from pipeline.records import Tally, read_files
from pipeline.records.simulator import Office, conn_log, simulate
from tests.benchmarks import targets

RIVER_ROWS = 30_000
REPEATS = 7  # the median counts, on both sides
FORESTS = {"10 trees, its default": 10, "25 trees, as in its paper": 25}


def rarepath(*arguments):
    """The CPU seconds of one run of the command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("rarepath"), *arguments]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def river_rows(log, model):
    """River's rows are parsed, encoded and scaled beforehand, and that is not timed."""
    records = pl.concat(read_files([log], Tally()))
    sample = identify(records.gather_every(len(records) // RIVER_ROWS), ())
    vectors = load_model(model).encoding.encode(sample).vectors
    return [dict(enumerate(row)) for row in (vectors / (vectors.max(axis=0) + 1e-9)).tolist()]


def river(rows, trees):
    """The CPU seconds of scoring and learning."""
    forest, began = HalfSpaceTrees(n_trees=trees, seed=0), time.process_time()
    for row in rows:
        forest.score_one(row)
        forest.learn_one(row)
    return time.process_time() - began


def compare(name, lines, learn, folder):
    """Print a row for each forest, and return the ratio to River's default."""
    past, log, few, model = (Path(folder, name) for name in ("past", "log", "few", "model"))
    for path, part in ((past, lines[:learn]), (log, lines), (few, lines[:100])):
        path.write_text("".join(part))
    rarepath("train", past, "--model", model)
    rows = river_rows(log, model)
    # In turns, so that a slow minute slows both sides.
    turns = [
        [rarepath("detect", path, "--model", model) for path in (few, log)]
        + [river(rows, trees) for trees in FORESTS.values()]
        for _ in range(REPEATS)
    ]
    start, whole, *forests = map(median, zip(*turns, strict=True))
    rate = len(lines) / (whole - start)
    for forest, seconds in zip(FORESTS, forests, strict=True):
        theirs = len(rows) / seconds
        print(
            f"| {name} | {rate:,.0f} | {start:.1f} s | {forest}: {theirs:,.0f} "
            f"| {rate / theirs:.1f} | {len(lines) / whole / theirs:.1f} |"
        )
    return rate / (len(rows) / forests[0])


def compare_office(office, folder):
    lines = "".join(conn_log(simulate(office))).splitlines(keepends=True)
    return compare(f"Zeek log of {office.hosts:,} hosts", lines, len(lines) // 2, folder)


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Data | Records a second | Start-up | River | Ratio | With start-up |")
    print("| --- " * 6 + "|")
    with gzip.open(
        Path(os.environ["RAREPATH_DATA"], "kdd99/kddcup.data_10_percent.gz"), "rt"
    ) as kdd:
        rows = kdd.readlines()
    with tempfile.TemporaryDirectory() as folder:
        compare("KDD'99", rows, len(rows) // 4, folder)
        targets.EMBEDDED.record(compare_office(Office(hosts=200, days=14), folder))
        compare_office(Office(hosts=2000, days=2), folder)


if __name__ == "__main__":
    main()
