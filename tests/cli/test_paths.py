import json
import math

import pytest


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
