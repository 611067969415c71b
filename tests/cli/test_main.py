import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from pipeline.cli.main import VERBS, app


def test_help_lists_every_verb(rarepath):
    listed = rarepath("--help").stdout.split()
    assert {verb for verbs in VERBS.values() for verb in verbs} <= set(listed)


@pytest.mark.parametrize("verb", ["train", "detect", "run"])
def test_options_for_research_come_last_in_a_panel_of_their_own(verb):
    ordinary, research = CliRunner().invoke(app, [verb, "--help"]).stdout.split(" Research ")
    assert "--budget" in ordinary and "--budget" not in research
    assert "--hops" in research and "--score " in research
    assert not any(flag in ordinary for flag in ("--hops", "--score ", "--withhold", "--refresh"))


def test_help_needs_none_of_the_slow_imports():
    code = "import sys, pipeline.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"faust", "kafka", "numba", "numpy", "polars", "pydantic", "redis", "scipy"}


def test_version():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"rarepath {version('rarepath')}\n")
