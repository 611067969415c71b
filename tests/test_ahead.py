"""Batches that are made in another thread."""

import threading
from contextlib import closing
from itertools import count, islice

import pytest

from pipeline.ahead import BATCHES_AHEAD, ahead


def test_batches_keep_their_order_and_an_error_keeps_its_place():
    def failing():
        yield from range(20)
        raise OSError("the disk is gone")

    got = []
    with pytest.raises(OSError, match="the disk is gone"):
        got.extend(ahead(failing()))
    assert got == [*range(20)]


def test_the_next_batch_is_made_while_the_first_is_in_use():
    made = threading.Event()

    def batches():
        yield "first"
        made.set()
        yield "second"

    with closing(ahead(batches())) as coming:
        next(coming)
        assert made.wait(30)


def test_closing_stops_the_thread_within_a_few_batches():
    source, threads = count(), threading.active_count()
    with closing(ahead(source)) as coming:
        assert [*islice(coming, 5)] == [*range(5)]
    assert next(source) <= 5 + BATCHES_AHEAD and threading.active_count() <= threads
