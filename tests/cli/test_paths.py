import json
import math

import polars as pl
import pytest

from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records import Tally, read_files


@pytest.fixture
def paths(rarepath, tmp_path):
    edges = tmp_path / "edges.csv"
    edges.write_text("from,to,count\nidle,idle,3\nidle,web,1\nweb,idle,1\nweb,\x1b[2Jend,1\n")

    def run(source, target, hops, *options, **checks):
        ends = "--source", source, "--target", target, "--hops", hops
        return rarepath("paths", "--counts", edges, *ends, *options, **checks)

    return run


@pytest.mark.parametrize("algorithm", ["dp", "bfs", "ucs", "astar"])
def test_both_paths_as_json(paths, algorithm):
    found = json.loads(paths("idle", "idle", 1000, "--json", "--algorithm", algorithm).stdout)
    assert found == {
        "most_probable": {
            "states": ["idle"] * 1001,
            "log_probability": pytest.approx(1000 * math.log(3 / 4)),
        },
        "least_probable": {
            "states": ["idle", "web"] * 500 + ["idle"],
            "log_probability": pytest.approx(500 * math.log(1 / 8)),
        },
    }


def test_the_chain_of_a_model(rarepath, tmp_path):
    log, model = tmp_path / "conn.log", tmp_path / "model"
    rarepath("simulate", "--hosts", 5, "--days", 0.5, "--attacks", "none", "--output", log)
    checkpoint = train(pl.concat(read_files([log], Tally())), DetectorSettings())
    save_checkpoint(checkpoint, model)
    counts = checkpoint.model.counts
    source, target = int(counts.source[-1]), int(counts.target[-1])
    share = counts.count[-1] / counts.count[counts.source == source].sum()

    ends = "--source", source, "--target", target, "--hops", 1
    found = json.loads(rarepath("paths", "--model", model, *ends, "--json").stdout)
    hop = {"states": [source, target], "log_probability": pytest.approx(math.log(share))}
    assert found == {"most_probable": hop, "least_probable": hop}


def test_no_path_is_null(paths):
    found = json.loads(paths("web", "web", 1, "--json").stdout)
    assert found == {"most_probable": None, "least_probable": None}


def test_text_shows_control_characters_as_text(paths):
    assert paths("idle", "\x1b[2Jend", 2).stdout.splitlines()[:2] == [
        "most probable: 0.125 (log -2.079442)",
        r"  idle -> web -> '\x1b[2Jend'",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("idle", "Web", 1), "no state 'Web'"),
        (("idle", "web", 10**12), "too many"),
        (("idle", "web", 1, "--model", "m"), "either --counts"),
    ],
)
def test_mistakes(paths, arguments, message):
    done = paths(*arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
