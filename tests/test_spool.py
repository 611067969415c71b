import errno
import tempfile

import polars as pl
import pytest

from pipeline import spool
from pipeline.errors import RarepathError
from pipeline.spool import Spool, evenly_cut


def numbers(*sizes):
    whole = pl.DataFrame({"n": range(sum(sizes))}).with_columns(text=pl.col("n").cast(pl.String))
    return whole, [whole.slice(sum(sizes[:at]), size) for at, size in enumerate(sizes)]


@pytest.mark.parametrize("sizes", [(3, 0, 3, 3), (25,), (10, 10), (9, 1, 1), ()])
def test_batches_are_cut_evenly(sizes):
    whole, batches = numbers(*sizes)
    assert [b.rows() for b in evenly_cut(batches, 10)] == [b.rows() for b in whole.iter_slices(10)]


@pytest.mark.parametrize("in_memory", [1, 1 << 20])
def test_two_passes_at_once_each_get_every_batch(in_memory, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", in_memory)
    whole, batches = numbers(5, 1, 7)
    with Spool() as kept:
        for batch in batches:
            kept.append(batch)
        full, narrow = zip(*zip(kept, kept.batches(["text"]), strict=True), strict=True)
    assert len(kept) == 13
    assert pl.concat(full).equals(whole)
    assert pl.concat(narrow).equals(whole.select("text"))


def test_a_full_disk_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spool, "IN_MEMORY", 1)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with Spool() as kept, pytest.raises(RarepathError, match=r"TMPDIR.*No space left"):
        kept.append(numbers(5)[0])
