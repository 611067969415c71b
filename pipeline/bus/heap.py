"""Keeps a worker's memory flat. This module imports nothing that starts a thread."""

import ctypes
import os

M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Call this before importing numpy or Polars, whose threads would get heaps first.

    glibc gives each thread a heap of its own, and each keeps a round's worth of freed buffers.
    So does Polars's allocator, jemalloc.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
