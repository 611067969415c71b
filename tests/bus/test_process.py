import platform
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, threading
from pipeline.bus.operations.process import tune_process
tune_process(frugal=True)
import polars
thread = threading.Thread(target=bytes, args=[10_000])
thread.start()
thread.join()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these heaps")
def test_threads_share_one_heap():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stderr.count("Arena ") == 1
