"""A copy of the package gains one file and one line, and then opens a model of release 0.1.0."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import pipeline
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint
from pipeline.records import native_lines
from pipeline.records.schema import FLOW_SCHEMA
from tests.detector.saved import SAMPLES
from tests.signals.toy import HEAD_START


def test_a_new_signal_takes_one_file_and_one_line_and_opens_an_old_model(tmp_path):
    signals = shutil.copytree(Path(pipeline.__file__).parent, tmp_path / "pipeline") / "signals"
    shutil.copy(Path(__file__).with_name("toy.py"), signals)
    registry, last = signals / "registry.py", '    "novelty:Novelty",\n'
    registry.write_text(registry.read_text().replace(last, f'{last}    "toy:Toy",\n'))

    stored = pl.read_parquet(SAMPLES / "1.parquet")
    records = pl.concat([pl.DataFrame(schema=FLOW_SCHEMA), stored], how="diagonal")[[*FLOW_SCHEMA]]
    (tmp_path / "log").write_bytes(b"\n".join(native_lines(records)) + b"\n")
    detect = ["detect", "log", "--model", SAMPLES / "1.model", "--scores", "csv", "--save", "saved"]
    command = [sys.executable, "-c", "from pipeline.cli.main import main; main()", *detect]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr

    scores = pl.read_csv(tmp_path / "csv", infer_schema_length=None)
    # What 0.1.0 stored is intact, and the new column and the new table begin at their defaults.
    guesses, kept = scores.filter(stored["label"] == "guessing"), ["dwell", "pace"]
    expected = stored.filter(label="guessing")[kept]
    assert_frame_equal(guesses[kept], expected, check_dtypes=False, rel_tol=0.01)
    assert guesses["on_port"].to_list() == list(range(1, len(guesses) + 1))
    assert (guesses["logins"] - guesses["on_port"] == HEAD_START).all()
    messages = [json.loads(line)["message"] for line in done.stdout.splitlines()]
    assert any(f"which makes {HEAD_START + len(guesses)} logins" in each for each in messages)

    # Without the signal, what it stored is dropped and the rest opens.
    checkpoint = load_checkpoint(tmp_path / "saved")
    assert "toy" not in checkpoint.model.baseline.signals
    next_guess = records.filter(label="guessing").tail(1).with_columns(pl.col("src_port") + 1)
    (scored,) = Detector(checkpoint, frozen=True).process(next_guess)
    assert scored.records["pace"][0] > guesses["pace"][-1]
