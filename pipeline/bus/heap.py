"""Keeps a worker's memory flat. This module imports nothing that starts a thread."""

import ctypes

M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Call this before importing numpy or Polars, whose threads would get heaps first.

    glibc gives each thread a heap of its own, and each keeps a round's worth of freed buffers.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
