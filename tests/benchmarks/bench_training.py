"""Time and peak memory of `rarepath train` and `rarepath hunt`, on ever more of a large office.

Training's memory should be flat, and a hunt should take less time than training.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pipeline.records.simulator import Office, conn_log, simulate
from tests.benchmarks.targets import TRAINING_2, TRAINING_7

OFFICES = ((Office(1000, 1), None), (Office(1300, 7), TRAINING_2), (Office(5000, 7), TRAINING_7))
RAREPATH = Path(sys.executable).with_name("rarepath")


def measured(*arguments):
    """CPU seconds with start-up, and the peak of resident megabytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([RAREPATH, *arguments], **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def written(office, log):
    records = 0

    def counted():
        nonlocal records
        for batch in simulate(office):
            records += len(batch)
            yield batch

    with log.open("w") as file:
        file.writelines(conn_log(counted()))
    return records


def main():
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "conn.log"), Path(folder, "model")
        written(Office(10, 1), log)
        measured("train", log, "--model", model)  # compiles the kernels
        print("hosts  days    records  train s  train MB  hunt s  hunt MB  hunt/train")
        for office, target in OFFICES:
            records = written(office, log)
            train, hunt = measured("train", log, "--model", model), measured("hunt", log)
            print(
                f"{office.hosts:5} {office.days:5g} {records:10,} {train[0]:8.0f} {train[1]:9.0f}"
                f" {hunt[0]:7.0f} {hunt[1]:8.0f} {hunt[0] / train[0]:11.2f}",
                flush=True,
            )
            if target:
                target.record(train[1])


if __name__ == "__main__":
    main()
