"""`rarepath hunt` on the fleet's day as a whole process, beside release 0.2.0, by the clock."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks import fleet, targets
from tests.benchmarks.traffic import write_logs

ROOT = Path(__file__).parents[2]
RELEASE = "d9e74f8"  # the commit of 0.2.0


def seconds(source, logs):
    """Python looks for the package in the folder in which it starts."""
    command = [sys.executable, "-c", "from pipeline.cli.main import main; main()", "hunt", logs]
    kept = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as an installed package has bytecode
    began = time.perf_counter()
    subprocess.run(command, cwd=source, env=kept, check=True, capture_output=True)
    return time.perf_counter() - began


def main(folder):
    write_logs(logs := folder / "day", fleet.load(Path(os.environ["RAREPATH_DATA"])).records)
    archive = subprocess.check_output(["git", "archive", RELEASE, "pipeline"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    # The first turn compiles the kernels.
    _, *turns = ((seconds(ROOT, logs), seconds(folder, logs)) for _ in range(2 + targets.TURNS))
    ours, theirs = map(median, zip(*turns, strict=True))
    print(figures := f"{ours:.1f} s against {theirs:.1f} s")
    targets.HUNT.record(ours / theirs, figures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
