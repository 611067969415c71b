import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="these heaps are glibc's")

TUNED = """
import ctypes, threading, time
from pipeline.bus.operations.process import Trimmed, tune_process
tune_process({})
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
"""
WAITING = """
while pages() > full / 2:
    time.sleep(0.05)
"""
LEARNING = """
lock = threading.Lock()
with Trimmed(lock):
    assert lock.locked() and pages() < full / 2
assert not lock.locked()
"""


def run(script, roles=("update", "score")):
    command = [sys.executable, "-c", TUNED.format(roles) + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_threads_share_one_heap():
    assert run(THREADS).stderr.count("Arena ") == 1


def test_holes_between_buffers_that_are_kept_are_given_back():
    assert run(HOLES + WAITING).returncode == 0


def test_any_worker_gives_back_the_holes_before_it_learns():
    assert run(HOLES + LEARNING, ["update"]).returncode == 0
