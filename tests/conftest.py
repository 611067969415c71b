import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = os.environ.get("RAREPATH_DATA")
    if not folder:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("RAREPATH_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def rarepath():
    """Run the installed command, and return the finished process."""

    def run(*arguments, check=True, **options):
        command = [Path(sys.executable).with_name("rarepath"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def office_model():
    """A week of 20 hosts, seed 0."""
    from tests.office import trained

    return trained(20)
