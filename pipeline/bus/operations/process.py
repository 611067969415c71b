"""A process's heaps and threads. This module imports nothing that starts a thread."""

import ctypes
import os
import threading
import time
from collections.abc import Collection

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
KEPT_MS = 4000  # for which Polars keeps freed pages, since taking them again is slow
TRIM_SECONDS = 2.0  # much more often, taking the pages again would slow the worker


def tune_process(roles: Collection[str]) -> None:
    """For a worker. On a round's small frames, Polars's threads cost more than they gain."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    if len(roles) > 1:
        tune_heaps(frugal=True, kept_ms=30)
    else:  # The tables and the learner leave `update` little room for pages that it does not use.
        tune_heaps(kept_ms=300 if "update" in roles else KEPT_MS)


def tune_heaps(*, frugal: bool = False, kept_ms: int = KEPT_MS) -> None:
    """Call this before importing numpy or Polars, whose threads would get heaps first.

    A `frugal` worker gives freed memory back at once, which costs a fifth of its speed. That suits
    one with several roles, whose peaks would add up.
    """
    # glibc gives each thread a heap of its own, and each keeps a round's worth of freed buffers.
    # So does Polars's allocator, jemalloc. Its one heap keeps freed pages for the next round.
    kept = f"dirty_decay_ms:{kept_ms},muzzy_decay_ms:0"
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:1,{kept}")
    libc = ctypes.CDLL(None)
    if mallopt := getattr(libc, "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
        # The buffers of a model or a dump would leave holes in the heap that are never given back.
        mallopt(M_MMAP_THRESHOLD, 384 << 10 if frugal else 6 << 20)
        mallopt(M_TRIM_THRESHOLD, 16 << 20 if frugal else 64 << 20)
    if frugal:
        threading.Thread(target=_keep_trimming, daemon=True).start()


class Trimmed:
    """Holds a lock, and first gives back what earlier work under that lock has freed."""

    def __init__(self, lock: "threading.Lock") -> None:
        self._lock = lock

    def __enter__(self) -> None:
        self._lock.acquire()
        _trim()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _trim() -> None:
    """By itself, glibc gives back only the end of its heap, and not the holes that rounds leave."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _keep_trimming() -> None:
    while True:
        time.sleep(TRIM_SECONDS)
        _trim()
