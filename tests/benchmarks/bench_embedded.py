"""`rarepath detect` beside River's half-space trees, and the fixed cost of a batch."""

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

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint, load_model
from pipeline.detector.tracking.entities import identify
from pipeline.records import Tally, read_files
from pipeline.records.schema import without_lookups
from pipeline.records.simulator import DAY, Office, simulate, spread
from tests.benchmarks import targets
from tests.benchmarks.traffic import write_logs

RIVER_ROWS = 30_000
BATCHES, BATCH = 200, 10  # that are timed, and the records in each
DATA = Path(os.environ.get("RAREPATH_DATA", ""))


def rarepath(*arguments):
    """The CPU seconds of one run of the command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("rarepath"), *arguments]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def river_rows(log, model):
    """River's rows are parsed, encoded and scaled beforehand, and that is not timed."""
    records = without_lookups(pl.concat(read_files([log], Tally())))
    sample = identify(records.gather_every(len(records) // RIVER_ROWS), ())
    vectors = load_model(model).encoding.encode(sample).vectors
    return [dict(enumerate(row)) for row in (vectors / (vectors.max(axis=0) + 1e-9)).tolist()]


def river(rows):
    """The seconds of scoring and learning, with its default of 10 trees."""
    forest, began = HalfSpaceTrees(seed=0), time.process_time()
    for row in rows:
        forest.score_one(row)
        forest.learn_one(row)
    return time.process_time() - began


def detect(log, model):
    """The seconds by the clock, and of CPU time."""
    began = time.perf_counter()
    spent = rarepath("detect", log, "--model", model)
    return time.perf_counter() - began, spent


def compare(name, count, folder):
    """Print a row for the `log` in the folder, and return the ratio with its two rates.

    A model is trained on the `past`, and a run on a `few` records shows the time of start-up.
    """
    past, log, few, model = (folder / name for name in ("past", "log", "few", "model"))
    rarepath("train", past, "--model", model)
    rows = river_rows(log, model)
    detect(few, model)  # which compiles the kernels
    # In turns, so that a slow minute slows both sides.
    turns = [(*detect(few, model), *detect(log, model), river(rows)) for _ in range(targets.TURNS)]
    start, start_cpu, whole, cpu, forest = map(median, zip(*turns, strict=True))
    ours, theirs = count / (whole - start), len(rows) / forest
    print(
        f"| {name} | {count:,} | {ours:,.0f} | {(cpu - start_cpu) / count * 1e6:.1f} "
        f"| {start:.1f} s | {theirs:,.0f} | {ours / theirs:.1f} |",
        flush=True,
    )
    return ours / theirs, f"{ours:,.0f} against {theirs:,.0f} records a second"


def compare_office(office, folder):
    attacks = spread(office, DAY, office.days * DAY)
    records, trained = pl.concat(simulate(office, attacks)), pl.col("ts") < office.start + DAY
    write_logs(folder / "past", records.filter(trained))
    write_logs(folder / "few", records.filter(~trained).head(200))
    count = write_logs(folder / "log", records.filter(~trained))
    return compare(f"Zeek logs of {office.hosts:,} hosts", count, folder)


def compare_kdd(folder):
    with gzip.open(DATA / "kdd99/kddcup.data_10_percent.gz", "rt") as kdd:
        lines = kdd.readlines()
    for name, part in {"past": lines[:50_000], "log": lines, "few": lines[:100]}.items():
        (folder / name).write_text("".join(part))
    compare("KDD'99", len(lines), folder)


def batch_cost(folder):
    """The median CPU milliseconds from a very small batch of records to its alerts."""
    detector = Detector(load_checkpoint(folder / "model"), metrics=False)
    alerter, costs = Alerter(AlertSettings()), []
    records = next(read_files([folder / "log"]))
    for batch in records.head(BATCHES * BATCH).rechunk().iter_slices(BATCH):
        began = time.process_time()
        for scored in detector.process(batch):
            alerter.follow(scored, 0.0)
        costs.append(time.process_time() - began)
    return 1000 * median(costs)


def main(folder):
    print("| Data | Records | A second | CPU µs a record | Start-up | River | Ratio |")
    print("| --- " * 7 + "|")
    for name in ("small", "large", "kdd"):
        (folder / name).mkdir()
    targets.EMBEDDED.record(*compare_office(Office(hosts=200, days=12), folder / "small"))
    compare_office(Office(hosts=2000, days=2), folder / "large")
    compare_kdd(folder / "kdd")
    cost = batch_cost(folder / "small")
    targets.BATCH.record(cost, f"batches of {BATCH} records")
    print(f"A batch of {BATCH} records takes {cost:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
