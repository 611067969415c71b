"""What alerting costs on KDD'99, where most records are flagged, beside the cost of scoring."""

import os
import time
from collections import Counter
from pathlib import Path

import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records import Tally, read_files
from pipeline.records.schema import BENIGN

REPEATS = 3


def main():
    file = Path(os.environ["RAREPATH_DATA"], "kdd99/kddcup.data_10_percent.gz")
    records = pl.concat(read_files([file], Tally()))
    past, future = records[: len(records) // 4], records[len(records) // 4 :]
    checkpoint = train(past.filter(pl.col("label") == BENIGN), DetectorSettings())
    runs = [timed(Detector(checkpoint), future) for _ in range(REPEATS)]
    scoring, alerting = (min(run[name] for run in runs) for name in ("scoring", "alerting"))
    flagged, alerts = runs[0]["flagged"], runs[0]["alerts"]
    print(f"{len(future):,} records, {flagged:,} flagged, {alerts} alerts; CPU time, best of three")
    print(f"scoring   {1e6 * scoring / len(future):.2f} µs a record")
    print(f"alerting  {1e6 * alerting / flagged:.2f} µs a flagged record")


def timed(detector, records):
    alerter, spent = Alerter(AlertSettings()), Counter()
    start = time.process_time()
    for scored in detector.process(records):
        before = time.process_time()
        alerts = alerter.follow(scored, 0.0)
        spent["alerting"] += time.process_time() - before
        spent["alerts"] += sum(alert["rarepath"]["status"] == "open" for alert in alerts)
    spent["scoring"] = time.process_time() - start - spent["alerting"]
    spent["flagged"] = detector.counts["flagged"]
    return spent


if __name__ == "__main__":
    main()
