import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="these heaps are glibc's")

TUNED = """
import ctypes, threading, time
from pipeline.bus.operations.process import tune_process
tune_process(frugal=True)
"""
THREADS = """
import polars
thread = threading.Thread(target=bytes, args=[10_000])
thread.start()
thread.join()
ctypes.CDLL(None).malloc_stats()
"""
HOLES = """
def pages():
    return int(open("/proc/self/statm").read().split()[1])

buffers = [b"x" * 200_000 for _ in range(500)]
full = pages()
buffers = buffers[9::10]
while pages() > full / 2:
    time.sleep(0.05)
"""


def run(script):
    command = [sys.executable, "-c", TUNED + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_threads_share_one_heap():
    assert run(THREADS).stderr.count("Arena ") == 1


def test_holes_between_buffers_that_are_kept_are_given_back():
    assert run(HOLES).returncode == 0
