"""`rarepath detect` on a flood from a million forged sources, beside a million ordinary records."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

RECORDS, HOSTS, TRAINED_DAYS = 1_000_000, 500, 3
FORGED = {"forged inside": 10, "forged outside": 45}  # the first byte of the sources


def prepare(folder):
    """In another process, since a child's peak of memory begins at its parent's."""
    import polars as pl

    from pipeline.detector.model_file import save_checkpoint
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.training import train
    from pipeline.records.simulator import DAY, Office, conn_log, simulate
    from tests.alerts.crowds import forged_flood

    office = Office(HOSTS, days=15)
    records, start = pl.concat(simulate(office)), office.start + TRAINED_DAYS * DAY
    cut = (records["ts"] >= start).arg_max()
    save_checkpoint(train(records[:cut], DetectorSettings()), folder / "model")
    logs = {name: forged_flood(RECORDS, start, first) for name, first in FORGED.items()}
    for name, flows in {"ordinary": records.slice(cut, RECORDS), **logs}.items():
        assert len(flows) == RECORDS
        with (folder / name).open("w") as log:
            log.writelines(conn_log(flows.iter_slices(50_000)))


def detect(folder, name):
    """CPU seconds, the peak in MB, and the number of alerts."""
    command = [Path(sys.executable).with_name("rarepath"), "detect", name, "--model", "model"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as run:
        ids = {json.loads(line)["rarepath"]["alert_id"] for line in run.stdout}
        _, status, used = os.wait4(run.pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, len(ids)


def main():
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, folder := Path(name)).result()
        results = {name: detect(folder, name) for name in ("ordinary", *FORGED)}
    usual_seconds, usual_peak, _ = results["ordinary"]
    for name, (seconds, peak, alerts) in results.items():
        print(
            f"{name:<15}{seconds:6.1f} s ({seconds / usual_seconds:.2f}x)"
            f"{peak:6.0f} MB ({peak / usual_peak:.2f}x){alerts:5} alerts"
        )


if __name__ == "__main__":
    main()
