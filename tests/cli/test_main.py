import subprocess
import sys
from importlib.metadata import version

from typer.testing import CliRunner

from pipeline.cli.main import VERBS, app


def test_help_lists_every_verb(rarepath):
    listed = rarepath("--help").stdout.split()
    assert {verb for verbs in VERBS.values() for verb in verbs} <= set(listed)


def test_help_needs_none_of_the_slow_imports():
    code = "import sys, pipeline.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"faust", "kafka", "numba", "numpy", "polars", "pydantic", "redis", "scipy"}


def test_version():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"rarepath {version('rarepath')}\n")
