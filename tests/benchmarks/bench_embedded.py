"""`rarepath detect` beside River's half-space trees, on one core and in CPU time."""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from river.anomaly import HalfSpaceTrees

from pipeline.detector.entities import identify
from pipeline.detector.model_file import load_model
from pipeline.records import Tally, read_files
from pipeline.records.simulator import Office, conn_log, simulate

RIVER_ROWS = 30_000
REPEATS = 3  # the best counts, on both sides
FORESTS = {"10 trees, its default": 10, "25 trees, as in its paper": 25}


def rarepath(*arguments):
    """The CPU seconds of one run of the command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("rarepath"), *arguments]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def river_rate(log, model, trees):
    """Scoring and learning alone: its rows are parsed, encoded and scaled beforehand."""
    records = pl.concat(read_files([log], Tally()))
    sample = identify(records.gather_every(len(records) // RIVER_ROWS), ())
    vectors = load_model(model).encoding.encode(sample).vectors
    rows = [dict(enumerate(row)) for row in (vectors / (vectors.max(axis=0) + 1e-9)).tolist()]
    seconds = []
    for _ in range(REPEATS):
        forest, began = HalfSpaceTrees(n_trees=trees, seed=0), time.process_time()
        for row in rows:
            forest.score_one(row)
            forest.learn_one(row)
        seconds.append(time.process_time() - began)
    return len(rows) / min(seconds)


def compare(name, lines, learn, folder):
    past, log, few, model = (Path(folder, name) for name in ("past", "log", "few", "model"))
    for path, part in ((past, lines[:learn]), (log, lines), (few, lines[:100])):
        path.write_text("".join(part))
    rarepath("train", past, "--model", model)
    start, whole = (
        min(rarepath("detect", path, "--model", model) for _ in range(REPEATS))
        for path in (few, log)
    )
    rate = len(lines) / (whole - start)
    for forest, trees in FORESTS.items():
        river = river_rate(log, model, trees)
        print(
            f"| {name} | {rate:,.0f} | {start:.1f} s | {forest}: {river:,.0f} "
            f"| {rate / river:.1f} | {len(lines) / whole / river:.1f} |"
        )


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Data | Records a second | Start-up | River | Ratio | With start-up |")
    print("| --- " * 6 + "|")
    with gzip.open(
        Path(os.environ["RAREPATH_DATA"], "kdd99/kddcup.data_10_percent.gz"), "rt"
    ) as kdd:
        rows = kdd.readlines()
    office = "".join(conn_log(simulate(Office(hosts=200, days=14)))).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        compare("KDD'99", rows, len(rows) // 4, folder)
        compare("Simulated Zeek log", office, len(office) // 2, folder)


if __name__ == "__main__":
    main()
