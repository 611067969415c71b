"""The CPU time of the same records in 1,000 small files, against one file."""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from pipeline.records.simulator import Office, conn_log, simulate
from tests.benchmarks.targets import SMALL_FILES, TURNS

FILES, RECORDS = 1000, 200_000
COMMAND = (sys.executable, "-c", "from pipeline.cli.main import main; main()")


def write(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress("".join(conn_log([records])).encode(), 1))
    os.utime(path, (0, 0))  # as a rotated log, which nobody is still writing


def seconds(*arguments):
    """The CPU time of the whole process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder):
    records = pl.concat(simulate(Office(hosts=200, days=6)))
    past, later = records[:-RECORDS], records[-RECORDS:]
    assert len(past)
    write(folder / "past.gz", past)
    write(folder / "one" / "conn.log.gz", later)
    for number, part in enumerate(later.iter_slices(RECORDS // FILES)):
        write(folder / "many" / f"conn.{number:04}.log.gz", part)
    model, saved = folder / "model", folder / "saved"
    seconds("train", folder / "past.gz", "--model", model)
    ratios = []
    for name, (verb, *options) in {
        "read": ["read"],
        "hunt": ["hunt"],
        "detect": ["detect", "--model", model],
        "detect --save": ["detect", "--model", model, "--save", saved],
    }.items():
        runs = {"one": [], "many": []}
        for _ in range(TURNS):
            for logs, times in runs.items():
                saved.unlink(missing_ok=True)
                times.append(seconds(verb, folder / logs, *options))
        one, many = map(min, runs.values())
        ratios.append((many / one, f"`{name}`: {many:.1f} s against {one:.1f} s"))
        print(f"{name:14} one file {one:5.2f} s, {FILES:,} files {many:5.2f} s: {many / one:.2f}")
    SMALL_FILES.record(*max(ratios))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
