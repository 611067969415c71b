"""Kernels, as a later run loads them."""

import subprocess
import sys

PROGRAM = """
import sys, polars
from pipeline.keys import text_keys
print(text_keys(polars.Series(["a"]))[0], "numba.np.linalg" in sys.modules)
"""


def test_a_later_run_gives_the_same_without_loading_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    first, later = (
        subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() for _ in "12"
    )
    assert first[1] == "True" and later == [first[0], "False"]
